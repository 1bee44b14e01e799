"""The ways in which a newcomer gets Tallow, each tried outside the checkout."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import DEBUG, Scratch, git_copy

ROOT = Path(__file__).resolve().parents[2]
# Shared with the first check's build, so that only Tallow's own crates are compiled again.
TARGET = DEBUG.parent
CRATES = [crate.name for crate in (ROOT / "crates").iterdir() if crate.name != "tallow-python"]
# Those are not optimised, which would take minutes and show nothing. The kernels are too slow without.
UNOPTIMISED = [f"--config=profile.quick.package.{name}.opt-level=0" for name in CRATES if name != "tallow-ops"]
# Those of the first check's build. With the others, candle would be compiled a second time.
FEATURES = ["--no-default-features", "--features=check"]


def run(*words, cwd, **options):
    return subprocess.run(
        list(map(str, words)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


class Install(Scratch):
    def setUp(self):
        super().setUp()
        self.repository = git_copy(self.dir)

    def install_and_check(self, *source):
        flags = "-q", "--locked", "--profile=quick", "--root", "root", "--target-dir", TARGET, *UNOPTIMISED
        run("cargo", "install", *flags, *FEATURES, *source, cwd=self.dir)
        (self.dir / "empty").mkdir()
        report = json.loads(run(self.dir / "root/bin/tallow", "check", "--json", cwd=self.dir / "empty", env={}))
        self.assertTrue(report["passed"] and len(report["trainings"]) == 3)

    def test_from_a_git_url(self):
        # Cargo would take the checkout's builds of these crates for those of the git URL, and the other way round.
        clean = ["cargo", "clean", "-q", "--profile=quick", *(f"-p{name}" for name in CRATES)]
        run(*clean, cwd=ROOT)
        self.addCleanup(run, *clean, cwd=ROOT)
        self.install_and_check("--git", self.repository.as_uri(), "tallow")

    def test_from_the_packages(self):
        run(
            "cargo",
            "package",
            "-q",
            "--workspace",
            # It is never published, and depends on the emulator, which is not either.
            "--exclude=tallow-fuzz",
            "--locked",
            "--no-verify",
            cwd=self.repository,
            env=self.own_target(),
        )
        unpacked, names = self.dir / "unpacked", CRATES
        for name in names:
            [package] = self.dir.glob(f"target/package/{name}-[0-9]*.crate")
            with tarfile.open(package) as archive:
                archive.extractall(unpacked, filter="data")
            folder = (unpacked / package.stem).rename(unpacked / name)
            self.assertTrue(all((folder / file).is_file() for file in ("README.md", "LICENSE-MIT", "LICENSE-APACHE")))

        # In place of a registry that has the packages.
        patches = "".join(f'{name} = {{ path = "{name}" }}\n' for name in names)
        workspace = f'[workspace]\nresolver = "3"\nmembers = {json.dumps(names)}\n[patch.crates-io]\n{patches}'
        profiles = "".join((ROOT / "Cargo.toml").read_text().partition("[profile.")[1:])
        (unpacked / "Cargo.toml").write_text(workspace + profiles)
        shutil.copy(ROOT / "Cargo.lock", unpacked)
        run("cargo", "update", "-q", "--workspace", cwd=unpacked)
        self.install_and_check("--path", unpacked / "tallow")

    def test_a_new_project_with_one_crate(self):
        run("cargo", "new", "-q", "--vcs", "none", "mine", cwd=self.dir)
        project = self.dir / "mine"
        run("cargo", "add", "-q", "--git", self.repository.as_uri(), "tallow-loader", cwd=project)
        run("cargo", "add", "-q", "anyhow", cwd=project)
        shutil.copy(ROOT / "examples/src/bin/own_dataset.rs", project / "src/main.rs")
        self.assertIn("25 steps in an epoch", run("cargo", "run", "-q", cwd=project, env=self.own_target()))

    def own_target(self):
        return os.environ | {"CARGO_TARGET_DIR": str(self.dir / "target")}
