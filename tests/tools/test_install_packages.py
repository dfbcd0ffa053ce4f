"""scripts/install-packages, with stand-ins for the package managers."""

import shutil
import subprocess

import pytest
from harness import REPOSITORY

LIST = """# A comment.
there      there
libone-dev one-devel  libone-devel
two        two
?rare      rare
?debians   -
"""

MANAGER = """#!/bin/bash
echo "${0##*/} $*" >>"${0%/*}/asked"
[[ " $* " != *" $UNKNOWN "* ]]
"""


@pytest.fixture
def install(tmp_path):
    """Takes the one package manager that the system has, and the one name that it does not know."""
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/some.txt").write_text(LIST)
    script = shutil.copy(REPOSITORY / "scripts/install-packages", tmp_path)
    for tool in "bash", "dirname", "env", "grep", "tr":
        (tmp_path / tool).symlink_to(shutil.which(tool))

    def run(manager, unknown="nothing", **variables):
        programs = {
            manager: MANAGER,
            "dpkg-query": "#!/bin/sh\necho installed there",
            "rpm": '#!/bin/sh\n[ "$4" = there ]',
            "id": "#!/bin/sh\necho 0",
        }
        for name, text in programs.items():
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (tmp_path / "asked").write_text("")
        env = {"PATH": str(tmp_path), "UNKNOWN": unknown, **variables}
        done = subprocess.run([script, "some"], env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr, (tmp_path / "asked").read_text()

    return run


NAMES = [("apt-get", "libone-dev two"), ("dnf", "one-devel two"), ("zypper", "libone-devel two")]


@pytest.mark.parametrize("manager, names", NAMES)
def test_what_is_missing_is_installed_and_an_optional_package_stops_nothing(
    install, manager, names
):
    status, said, asked = install(manager, unknown="rare")
    assert status == 0 and "without these packages: rare\n" in said
    assert f" {names}\n" in asked and "there" not in asked
    assert ("debians" in asked) == (manager == "apt-get")


@pytest.mark.parametrize("manager, names", NAMES)
def test_a_failure_names_the_command_to_run(install, manager, names):
    status, said, _ = install(manager, unknown="two")
    assert status == 1 and f"run: {manager} install {names}\n" in said


def test_nothing_is_installed_when_it_is_told_so_or_on_an_unknown_system(install):
    status, said, asked = install("pacman")
    assert (status, asked) == (0, "") and "libone-dev two rare" in said
    status, said, asked = install("dnf", INSTALL="no")
    assert (status, asked) == (0, "") and "one-devel two rare" in said
