"""The manual's commands and programs run, and print what it shows. `manual.py` says how a page is followed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import manual
from harness import Scratch
from made_data import ROOT

# An `sh` block is not run. Unless it opens with one of these lines, it may only install, or start CI's own tasks.
UNRUN = ("# Needs a GPU.\n", "# Needs a cluster.\n")
INSTALLS = r"cargo (install|init|add) |pip install |python3 -m venv |source |cp -r examples/python |cd "
TASKS = r"cargo (test|doc|xtask) "


class Manual(Scratch):
    def test_every_command_prints_what_its_page_shows(self):
        pages = manual.pages()
        # Two at a time, since some pages wait for a server.
        with ThreadPoolExecutor(2) as pool:
            transcripts = list(pool.map(lambda page: list(manual.follow(page)), pages))
        for page, transcript in zip(pages, transcripts, strict=True):
            for command, printed, problem in transcript:
                with self.subTest(page=str(page.relative_to(ROOT)), command=command):
                    if problem:
                        self.fail(f"it printed:\n{printed}\n{problem}")

    def test_every_block_is_run_or_says_why_not(self):
        # The commands on that page are benchmarks, which need a silent machine.
        for page in set(manual.pages()) - {ROOT / "docs/performance.md"}:
            blocks = manual.blocks(page)
            consoles = [block.text for block in blocks if block.language == "console"]
            commands = [command for console in consoles for command, _ in manual.commands(console)]
            for block in blocks:
                with self.subTest(page=page.name, block=block.text[:80]):
                    if block.language == "python":
                        self.assertTrue(any(f" {block.file_name()}" in command for command in commands))
                    elif block.file_name() == "src/main.rs":
                        self.assertIn("cargo run --release -q", commands)
                    elif block.language == "sh" and not block.text.startswith(UNRUN):
                        for line in block.text.splitlines():
                            self.assertRegex(line, f"^({INSTALLS}|{TASKS})")

    def test_the_python_reference_passes_mypy(self):
        for block in manual.blocks(ROOT / "docs/reference/python.md"):
            if block.language == "python":
                (self.dir / block.file_name()).write_text(block.text)
        (self.dir / "mypy.ini").write_text("[mypy]\n[mypy-torch.*]\nfollow_imports = skip\n")
        done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=self.dir, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout)

    def test_only_what_varies_may_differ(self):
        self.assertTrue(manual.matches("a  1.5 at 9 MB\n…\nb … c\n", "a 2.25 at 12 MB\nmore\nb and c\n"))
        for printed in ("400 games\nmore\n", "401 games\n", "400 moves\n", ""):
            self.assertFalse(manual.matches("400 games\n", printed), printed)
