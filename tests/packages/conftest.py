import platform
import shutil
import subprocess

import pytest
from harness import BUILD, REPOSITORY, clean_environment


@pytest.fixture
def package():
    def find(suffix):
        (path,) = (BUILD / "packages").glob("*" + suffix)
        return path

    return find


class Root:
    """A system with nothing but debootstrap's minimum, and some of our files in /mnt."""

    def __init__(self, path):
        self.path = path

    def add(self, *files):
        for file in files:
            shutil.copy(file, self.path / "mnt")

    def run(self, script, *options):
        """In a PID namespace of its own, so nothing outlives the script."""
        command = [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            f"--root={self.path}",
            *options,
        ]
        done = subprocess.run(
            [*command, "bash", "-euo", "pipefail", "-c", script],
            env=clean_environment() | {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def files(self):
        listing = self.run("find /etc /usr /var /run -ipath '*gpukeel*' -not -path '/var/cache/*'")
        return listing.split()


@pytest.fixture(scope="session")
def bootstrapped():
    path = REPOSITORY / ".tools/fresh-root"
    if not (path / ".done").exists():
        shutil.rmtree(path, ignore_errors=True)
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        subprocess.run(
            ["debootstrap", "--variant=minbase", release, path],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        (path / ".done").touch()
    return path


@pytest.fixture
def root(bootstrapped, tmp_path):
    subprocess.run(["cp", "-a", f"{bootstrapped}/.", tmp_path / "root"], check=True)
    fresh = Root(tmp_path / "root")
    fresh.add(REPOSITORY / "tests/packages/use.sh", REPOSITORY / "tests/fixtures/saved/kernel.log")
    yield fresh
    shutil.rmtree(fresh.path)
