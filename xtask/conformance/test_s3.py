"""Object storage against SeaweedFS, with faults in between, and HTTPS against Python's server.

Every command gets an environment of its own, with keys, a loopback endpoint and a home without profiles.
"""

import functools
import http.server
import io
import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import trustme
from harness import DEBUG, TALLOW, Scratch
from s3_server import BUCKET, KEYS, Proxy, Seaweed

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROWS = "--dtype", "u16", "--seq-len", 255, "--batch-size", 64
MIB = 1 << 20


def setUpModule():
    global server, folder
    folder = tempfile.TemporaryDirectory()
    server = Seaweed(Path(folder.name))


def tearDownModule():
    server.kill()
    folder.cleanup()


class Remote(Scratch):
    def setUp(self):
        super().setUp()
        self.proxy = Proxy(server.port)
        self.addCleanup(self.proxy.close)
        self.prefix = self.id().rpartition(".")[2]
        self.variables = {
            **KEYS,
            "AWS_ENDPOINT_URL": self.proxy.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(self.dir),
            "TALLOW_CACHE": str(self.dir / "cache"),
            "TALLOW_RUNS": str(self.dir / "runs"),
        }

    def start(self, *arguments, program=DEBUG / "tallow", **variables):
        command = [program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, env={**self.variables, **variables}, cwd=self.dir, **pipes)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def run_to_end(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        output, self.messages = process.communicate(timeout=240)
        self.assertEqual(process.returncode, status, self.messages + output[-2000:])
        return output

    def lines(self, *arguments, **variables):
        output = self.run_to_end(*arguments, "--json", **variables)
        self.assertTrue(output)
        return output

    def fails(self, *arguments, status=1, **variables):
        self.run_to_end(*arguments, status=status, **variables)
        return self.messages

    def tokens(self, files=4, tokens=250_000):
        (self.dir / "tokens").mkdir(exist_ok=True)
        for number in range(files):
            ids = np.random.default_rng(number).integers(0, 300, tokens, dtype=np.uint16)
            ids.tofile(self.dir / f"tokens/{number:04}.bin")
        return server.upload(self.dir / "tokens", self.prefix)

    def games(self):
        rng = np.random.default_rng(0)
        moves = (zip("BWBWBW", *rng.choice(list("abcde"), (2, 6)), strict=True) for _ in range(600))
        games = ("(;SZ[5]" + "".join(f";{side}[{x}{y}]" for side, x, y in game) + ")" for game in moves)
        (self.dir / "games.sgf").write_text("".join(games))
        self.lines("go", "pack", "games.sgf", "--out", "go", "--board-size", 5, "--seq-len", 8)

    def same(self, command, local, url, *flags):
        found = self.lines(*command.split(), url, *flags)
        messages = self.messages
        self.assertTrue(found.replace(url, str(local)) == self.lines(*command.split(), local, *flags), command)
        return messages

    def cached_bytes(self):
        sizes = {}
        for entry in os.scandir(self.dir / "cache/remote"):
            try:
                sizes[entry.path] = entry.stat().st_size
            except FileNotFoundError:
                pass
        # Those that are still there were all there at one moment.
        return sum(size for path, size in sizes.items() if os.path.exists(path))

    def fetches(self):
        return [line for line in self.proxy.requests if line.startswith("GET") and "?" not in line]


class Datasets(Remote):
    def test_tokens_in_both_orders_take_each_others_cursors(self):
        url = self.tokens()
        for flags in (["--order", "full"], ["--order", "blocks", "--rank", 1, "--world-size", 2]):
            self.same("tokens batches", "tokens", url, *ROWS, *flags)
        blocks = self.lines("tokens", "batches", "tokens", *ROWS, "--order", "blocks").splitlines()
        first = self.lines("tokens", "batches", url, *ROWS, "--limit", 5, "--save-cursor", "cursor")
        rest = self.lines("tokens", "batches", "tokens", *ROWS, "--order", "blocks", "--cursor", "cursor")
        self.assertTrue((first + rest).splitlines() == blocks)
        self.assertIn('`order = "blocks"`', self.fails("tokens", "batches", "tokens", *ROWS, "--cursor", "cursor"))

    def test_the_check_passes_on_over_a_thousand_objects(self):
        url = self.tokens(files=1100, tokens=500)
        report = json.loads(self.lines("check", "tokens", "--tokens", url, *ROWS[:2], "--seq-len", 32, "--steps", 2))
        details = {check["name"]: check["detail"] for check in report["checks"] if check["suite"] == "tokens"}
        self.assertIn("of 1100 files", details["shards"])
        self.assertRegex(details["loading"], r"0 requests for 0.0 MB, with a cache hit rate of 100%.* for 1.1 MB")

    def test_a_profile_gives_the_keys(self):
        url = self.tokens(files=1)
        lines = [f"{name.lower()} = {self.variables.pop(name)}" for name in KEYS]
        (self.dir / ".aws").mkdir()
        (self.dir / ".aws/config").write_text("\n".join(["[profile lab]", *lines]))
        self.variables["AWS_PROFILE"] = "lab"
        self.same("tokens batches", "tokens", url, *ROWS, "--order", "blocks", "--limit", 1)

    def test_a_pass_is_announced_and_a_shipped_index_spares_it(self):
        self.games()
        url = server.upload(self.dir / "go", self.prefix)
        blocks = "--order", "blocks", "--batch-size", 4
        self.assertIn("`tallow records index`", self.same("go batches", "go", url, *blocks))
        fit = *blocks, "--seq-len", 16, "--pack", "fit"
        self.assertIn("`tallow tokens index`", self.same("tokens batches", "go/train", f"{url}/train", *fit))
        self.lines("records", "index", url)
        self.lines("tokens", "index", f"{url}/train", *fit[4:])
        shutil.rmtree(self.dir / "cache")
        self.assertNotIn("warning", self.same("go batches", "go", url, *blocks))
        self.assertNotIn("warning", self.same("tokens batches", "go/train", f"{url}/train", *fit))

    def test_compressed_shards(self):
        self.games()
        for shard in (self.dir / "go/train").iterdir():
            self.lines("records", "convert", shard, "--out", f"gzip/train/{shard.name}.gz")
        url = server.upload(self.dir / "gzip", self.prefix)
        for order in ("full", "blocks"):
            self.same("go batches", "gzip", url, "--order", order, "--batch-size", 4)
        self.same("records verify", "gzip/train", f"{url}/train")

    def test_scene_stores_and_screens(self):
        url = server.upload(FIXTURES, self.prefix)
        scenes = "--bucket", "8x12:1+1:1", "--depth", "--masks", "--samples-per-scene", 3, "--order", "blocks"
        for store in ("v1-scenes/raw", "v1-scenes/jpeg"):
            self.same("scenes batches", FIXTURES / store, f"{url}/{store}", *scenes)
        for screen in ("v1-screen", "screens/2.zarr", "screens/3.zarr", "screens/plugins.h5ad"):
            for memory in (0, 1 << 20):
                flags = "--batch-size", 2, "--genes", 4, "--memory", memory
                self.same("cells batches", FIXTURES / screen, f"{url}/{screen}", *flags)

    def test_a_rank_fetches_about_its_share_in_large_ranges(self):
        # A block is held for as long as it is needed, whatever else fits.
        self.variables |= {"TALLOW_REMOTE_CACHE": "0", "TALLOW_REMOTE_MEMORY": "1MiB"}
        url = self.tokens(tokens=8 * MIB)
        (self.dir / "job.toml").write_text("[tokens]\nstreams = 16")
        flags = "--dtype", "u16", "--config", "job.toml", "--world-size", 8, "--rank", 3
        self.run_to_end("tokens", "batches", url, *flags)
        self.assertLess(sum(self.proxy.replies), 1.2 * 8 * MIB)
        self.assertLess(len(self.fetches()), 16 + 20)


class Cache(Remote):
    def test_a_second_epoch_fetches_nothing_and_damage_is_noticed(self):
        url = self.tokens()
        ranks = [self.start("tokens", "batches", url, *ROWS, "--rank", rank, "--world-size", 2) for rank in (0, 1)]
        self.assertEqual([rank.communicate() and rank.returncode for rank in ranks], [0, 0])
        self.proxy.requests.clear()
        second = *ROWS, "--epoch", 1, "--order", "blocks"
        self.same("tokens batches", "tokens", url, *second)
        self.assertEqual(self.fetches(), [])

        segments = sorted((self.dir / "cache/remote").glob("*.v1"))
        segments[0].write_bytes(segments[1].read_bytes())
        os.truncate(segments[2], 100_000)
        with segments[3].open("r+b") as file:
            file.seek(200_000)
            file.write(b"\xff")
        self.assertIn("the cache is damaged", self.same("tokens batches", "tokens", url, *second))

    def test_it_never_passes_its_limit_and_survives_kills(self):
        limit = 8 * MIB
        self.variables |= {"TALLOW_REMOTE_CACHE": "8MiB", "TALLOW_REMOTE_MEMORY": "64MiB"}
        url = self.tokens(files=5, tokens=limit)
        (self.dir / "cache/remote").mkdir(parents=True)
        flags = "--dtype", "u16", "--order", "blocks", "--world-size", 2, "--batch-size", 512
        most = 0
        for lifetime in (0.2, 0.3, 0.5, 240):
            ranks = [self.start("tokens", "batches", url, *flags, "--rank", rank) for rank in (0, 1)]
            end = time.monotonic() + lifetime
            while time.monotonic() < end and any(rank.poll() is None for rank in ranks):
                most = max(most, self.cached_bytes())
            for rank in ranks:
                rank.kill()
        self.assertEqual([rank.wait() for rank in ranks], [0, 0])
        self.assertTrue(limit / 2 < most <= limit, most)
        self.same("tokens batches", "tokens", url, "--dtype", "u16", "--order", "blocks", "--limit", 20)


class Faults(Remote):
    def stalled(self, url):
        """A run that has printed a batch, and waits for its reader with most of the data unread."""
        self.variables |= {"TALLOW_REMOTE_CACHE": "0", "TALLOW_REMOTE_MEMORY": "1MiB"}
        flags = *ROWS, "--order", "full", "--threads", 2, "--json"
        expected = self.run_to_end("tokens", "batches", "tokens", *flags)
        process = self.start("tokens", "batches", url, *flags)
        self.assertEqual(os.read(process.stdout.fileno(), 1), b"{")
        return process, expected[1:]

    def test_slow_cut_throttled_and_failed_replies_change_no_batch(self):
        url = self.tokens()
        faults = ["503", None, "cut", None, "429", "drop", None, "500", None, "slow", None]
        self.proxy.fault = lambda number, line: faults[number % len(faults)]
        self.assertIn("trying again", self.same("tokens batches", "tokens", url, *ROWS, "--order", "blocks"))

    def test_a_restart_after_a_minute_stalls_with_a_warning(self):
        process, expected = self.stalled(self.tokens())
        server.kill()
        threading.Timer(60, server.start).start()
        output, messages = process.communicate(timeout=240)
        server.wait_for_writes()
        self.assertEqual(process.returncode, 0, messages)
        self.assertTrue(output == expected)
        self.assertIn(messages.count("trying again"), range(3, 8))

    def test_an_object_that_changes_is_an_error_and_never_mixed_in(self):
        key = {"Bucket": BUCKET, "Key": f"{self.prefix}/0002.bin"}
        for change in (
            lambda: server.put(key["Key"], bytes(500_000)),
            lambda: server.put(key["Key"], bytes(10)),
            lambda: server.client.delete_object(**key),
        ):
            process, expected = self.stalled(self.tokens())
            change()
            output, messages = process.communicate(timeout=60)
            self.assertIn("0002.bin: cannot read: it was changed or removed", messages)
            self.assertTrue(process.returncode == 1 and expected.startswith(output))

    def test_three_quick_errors_and_no_secret(self):
        url = self.tokens(files=1)
        start = time.monotonic()
        info = functools.partial(self.fails, "tokens", "info", "--dtype", "u16")
        refusal = info(url, AWS_SECRET_ACCESS_KEY="wrong")
        self.assertIn("the credentials were refused", refusal)
        self.assertIn(f"{url}: ", refusal)
        self.assertIn("there is no such bucket", info("s3://absent/tokens"))
        self.assertIn("none below that prefix", info(f"{url}/absent"))
        self.assertIn("the credentials were refused", self.fails("scenes", "info", url, AWS_ACCESS_KEY_ID="wrong"))
        self.assertIn("there is no such bucket", self.fails("cells", "info", "s3://absent/screen"))
        self.assertLess(time.monotonic() - start, 5)

        for fault in ("403", "400", "503"):
            self.proxy.fault = lambda number, line, fault=fault: fault
            flags = "tokens", "--tokens", url, "--dtype", "u16", "--steps", 1, "--out", "reports"
            told = self.run_to_end("check", *flags, status=1, AWS_SESSION_TOKEN="hush", TALLOW_REMOTE_PATIENCE="1s")
            written = "".join(path.read_text(errors="replace") for path in self.dir.rglob("*") if path.is_file())
            self.assertIn(f"(HTTP {fault}", told + self.messages)
            self.assertNotRegex(told + self.messages + written, "|".join(["hush", *KEYS.values()]))
        for secret in (f"{self.proxy.endpoint}/a.bin?sig=hush", self.proxy.endpoint.replace("//", "//me:hush@")):
            self.assertNotIn("hush", self.fails("check", f"--tokens={secret}", status=2))

    def test_a_build_without_the_feature_says_so(self):
        for command in ("tokens info", "scenes info", "cells info", "go batches", "records info"):
            self.assertIn("without the feature `remote`", self.fails(*command.split(), "s3://data/a", program=TALLOW))


class Checkpoints(Remote):
    def test_a_new_node_goes_on_from_the_last_whole_copy(self):
        self.games()
        self.lines("records", "index", "go")
        data = server.upload(self.dir / "go", f"{self.prefix}/data")

        def train(node, epochs, *flags, status=0):
            variables = {"TALLOW_CACHE": f"{node}/cache", "TALLOW_RUNS": f"{node}/runs", "RUST_LOG": "go_gpt=debug"}
            line = [data, node, epochs, "--schedule-epochs", 3, *flags]
            self.run_to_end(*line, program=DEBUG / "go_gpt", status=status, **variables)
            return [int(step) for step in re.findall(r"\] step (\d+):", self.messages)]

        def newest(node):
            return (max((self.dir / node).glob("checkpoint-*")) / "weights.safetensors").read_bytes()

        copies = f"--copies=s3://{BUCKET}/{self.prefix}/copies"
        train("unbroken", 3)
        first = train("first", 1, copies)
        self.proxy.fault = lambda number, line: "403" if re.match("PUT .*optimizer", line) else None
        self.assertEqual(train("cut", 2, copies, status=1)[0], first[-1] + 1)
        self.proxy.fault = lambda number, line: "503" if number % 5 == 0 else None
        self.assertEqual(train("second", 3, copies)[0], first[-1] + 1)
        self.assertTrue(newest("second") == newest("unbroken"))
        kept = list((self.dir / "unbroken").glob("checkpoint-*"))  # the newest two, and the best
        self.assertEqual(len(server.keys(f"{self.prefix}/copies")), len(kept) * 3)

    def test_a_large_file_goes_in_parts_and_a_kill_leaves_none(self):
        (self.dir / "many/train").mkdir(parents=True)
        (self.dir / "many/train/a.tfrecord").write_bytes(
            bytes.fromhex("0000000000000000 29039807 d8ea82a2") * 1_500_000
        )
        url = server.upload(self.dir / "many", self.prefix)

        def uploads():
            return server.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])

        self.proxy.fault = lambda number, line: "503" if "partNumber=2" in line else None
        killed = self.start("records", "index", url)
        while killed.poll() is None and not any("partNumber=2" in line for line in self.proxy.requests):
            time.sleep(0.05)
        killed.kill()
        killed.wait()
        self.assertEqual(len(uploads()), 1)

        self.proxy.requests.clear()
        self.proxy.fault = lambda number, line: "503" if "partNumber" in line and number % 2 else None
        self.lines("records", "index", url)
        self.assertEqual(uploads(), [])
        self.assertNotIn(".tallow-", str(server.keys(self.prefix)))
        self.lines("records", "index", "many")
        copy = server.client.get_object(Bucket=BUCKET, Key=f"{self.prefix}/tallow.index")["Body"].read()
        self.assertTrue(copy == (self.dir / "many/tallow.index").read_bytes())
        self.assertTrue(any("partNumber=2" in line for line in self.proxy.requests))


class Ranges(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not wanted:
            return super().send_head()
        path = Path(self.translate_path(self.path))
        data = path.read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{path.stat().st_size}")
        self.send_header("Content-Length", len(data))
        self.send_header("Last-Modified", self.date_time_string(path.stat().st_mtime))
        self.end_headers()
        return io.BytesIO(data)

    def log_message(self, *_):
        pass


class Https(Remote):
    def serve(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.dir / "authority.pem")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        web = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Ranges, directory=self.dir))
        web.socket.listen(256)
        web.socket = context.wrap_socket(web.socket, server_side=True)
        threading.Thread(target=web.serve_forever, daemon=True).start()
        self.addCleanup(web.server_close)
        self.addCleanup(web.shutdown)
        return f"https://127.0.0.1:{web.server_port}"

    def test_a_file_or_a_folder_with_its_list(self):
        self.tokens(files=2)
        self.games()
        (self.dir / "tokens/0001.bin").rename(self.dir / "tokens/é 50%?.bin")
        shutil.copytree(FIXTURES / "screens/2.zarr", self.dir / "screen")
        shutil.copytree(FIXTURES / "v1-scenes/raw", self.dir / "scenes")
        url = self.serve()
        self.assertIn("certificate", self.fails("tokens", "info", f"{url}/tokens/0000.bin"))
        self.variables["SSL_CERT_FILE"] = str(self.dir / "authority.pem")

        flags = *ROWS, "--order", "blocks", "--limit", 2
        self.same("tokens batches", "tokens/0000.bin", f"{url}/tokens/0000.bin", *flags)
        self.same("scenes batches", "scenes", f"{url}/scenes", "--bucket", "8x12:1+1:1", "--order", "blocks")
        self.assertIn("tallow list-files", self.fails("tokens", "batches", f"{url}/tokens", *flags))
        self.assertIn("tallow list-files", self.fails("go", "batches", f"{url}/go"))
        self.lines("list-files", "tokens")
        self.lines("list-files", "screen")
        self.lines("records", "index", "go")
        self.same("tokens batches", "tokens", f"{url}/tokens", *flags)
        self.same("cells batches", "screen", f"{url}/screen", "--batch-size", 2, "--genes", 4)
        self.assertNotIn("warning", self.same("go batches", "go", f"{url}/go", "--order", "blocks", "--batch-size", 4))
