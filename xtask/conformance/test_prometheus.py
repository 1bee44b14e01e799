"""promtool parses the text, and a real Prometheus scrapes it and answers with the files' values."""

import json
import subprocess
import time
import urllib.parse
import urllib.request

from harness import TALLOW, Scratch
from smi import CARDS, make, serving

NAME = 'Radeon "Pro" \\ 显卡'


class Prometheus(Scratch):
    def setUp(self):
        super().setUp()
        make(self.dir, NAME)

    def test_promtool_finds_nothing_wrong(self):
        text = subprocess.check_output([TALLOW, "smi", "--prometheus", "--root", self.dir])
        done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, check=False)
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, b""))

    def test_a_server_scrapes_the_values_and_the_name(self):
        _, port = self.enterContext(serving([TALLOW, "smi", "serve", "--listen=127.0.0.1:0", f"--root={self.dir}"]))
        job = {"job_name": "tallow", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        (self.dir / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = [f"--config.file={self.dir}/config.yml", f"--storage.tsdb.path={self.dir}/data"]
        _, port = self.enterContext(serving(["prometheus", "--web.listen-address=127.0.0.1:0", *flags]))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def values(query):
            url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
            for _ in range(240):
                try:
                    with direct.open(url, timeout=10) as answer:
                        if found := json.load(answer)["data"]["result"]:
                            return sorted(float(series["value"][1]) for series in found)
                except OSError:
                    pass  # It is still starting.
                time.sleep(0.25)
            self.fail(f"no series for {query}")

        named = f"{{name={json.dumps(NAME, ensure_ascii=False)}}}"
        self.assertEqual(values(f"zml_device_utilization_percent{named}"), [10 + card for card in range(CARDS)])
        self.assertEqual(values(f"zml_device_memory_used_bytes{named}"), [card + 1 << 30 for card in range(CARDS)])
        for family, value in [("power_watts", 212), ("fan_speed_percent", 40), ("clock_graphics_mhz", 2100)]:
            self.assertEqual(values(f"zml_device_{family}{named}"), [value] * CARDS)
        self.assertEqual(values("zml_host_memory_total_bytes"), [1 << 30])
        self.assertEqual(values('tallow_backend_up{type="rocm"}'), [1])
