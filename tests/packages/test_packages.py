"""The packages, as users get them."""

import os
import re
import shutil
import subprocess

from harness import REPOSITORY, clean_environment, neighbour

INSTALL = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qqy install --no-install-recommends /mnt/*.deb"

# As the maintainer scripts would under systemd, the agent is restarted after the upgrade.
UPGRADE = """
source /mnt/use.sh
gpukeel-sim create /tmp/node
export $(gpukeel-sim env --node /tmp/node)
answers() { gpukeel config get 2>/dev/null | grep -q "$1"; }
start() { gpukeeld 2>>/tmp/log & agent=$!; wait_for test -S "$GPUKEEL_SOCKET"; }

start
wait_for gpukeel check
echo "agent runs as $(stat -c %U "$GPUKEEL_STATE_DIR"/gpukeel.db)"
gpukeel config set --gpus 0 --power-limit 600
gpukeel config set --gpus 1 --power-limit 500 --for 1h
gpukeel-sim fault xid 119 --gpu 2
wait_for grep -q 'inc-1 opened' /tmp/log
echo '# edited' >>/etc/gpukeel/gpukeel.conf

dpkg -i /mnt/*.deb
kill $agent; wait $agent; start
wait_for answers '500 W.*holds'
answers '600 W.*holds'
gpukeel incident list
kill $agent; wait $agent
tail -1 /etc/gpukeel/gpukeel.conf
cat /tmp/log
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_used(output):
    assert "fell off the PCIe bus" in output and "simulated" in output.lower(), output


def test_the_deb_installs_runs_upgrades_and_goes_away(root, package):
    root.add(package(".deb"))
    root.run(INSTALL)
    assert "/etc/systemd/system/multi-user.target.wants/gpukeeld.service" in root.files()
    assert not any("wants/gpukeel-targets" in file for file in root.files())
    assert_used(root.run("/mnt/use.sh"))

    told = root.run(UPGRADE)
    assert "agent runs as gpukeel" in told and "# edited" in told
    assert (
        re.search(r"inc-1 +open", told) and told.count("inc-1 opened") == 1 and "inc-2" not in told
    )

    root.run("mkdir -p /var/lib/gpukeel; touch /var/lib/gpukeel/gpukeel.db; dpkg --remove gpukeel")
    assert {"/var/lib/gpukeel/gpukeel.db", "/etc/gpukeel/gpukeel.conf"} <= set(root.files())
    root.run("dpkg --purge gpukeel")
    assert root.files() == []


def test_the_tarball_runs_from_anywhere_without_root_libraries_or_a_compiler(root, package):
    root.add(package(".tar.gz"))
    script = """[ -z "$(command -v cc)" ]; mkdir '/tmp/any where'; cd '/tmp/any where'
        tar -xf /mnt/*.tar.gz --strip-components=1; PATH=$PWD/bin:$PATH /mnt/use.sh"""
    assert_used(root.run(script, "--setuid=65534", "--setgid=65534"))


def test_lintian_finds_no_error(package):
    output_of(neighbour("lintian"), "--allow-root", "--fail-on", "error", package(".deb"))


def test_the_rpm_holds_what_the_deb_does_and_does_not_offer_itself_as_the_driver(package):
    def names(listing):
        return {
            re.sub(r"\.gz$", "", line.split()[-1].rpartition("/")[2])
            for line in listing.splitlines()
        }

    in_deb = names(output_of("dpkg-deb", "--contents", package(".deb")))
    in_rpm = names(output_of("rpm", "-qpl", package(".rpm")))
    assert "gpukeel-probe" in in_rpm and in_deb - in_rpm == {"", "changelog", "copyright"}
    assert "nvidia" not in output_of("rpm", "-qp", "--provides", "--requires", package(".rpm"))
    assert output_of("rpm", "-qpc", package(".rpm")) == "/etc/gpukeel/gpukeel.conf\n"


def test_systemd_accepts_the_units_and_finds_the_agent_confined(package, tmp_path):
    output_of("dpkg-deb", "--extract", package(".deb"), tmp_path)
    units = tmp_path / "usr/lib/systemd/system"
    for unit in units.iterdir():  # systemd looks for the programs where they are not yet
        unit.write_text(unit.read_text().replace("ExecStart=", f"ExecStart={tmp_path}/usr/bin/"))
    env = clean_environment() | {"MANPATH": f"{tmp_path}/usr/share/man"}

    analyze = neighbour("systemd-analyze")
    output_of(analyze, "verify", "--recursive-errors=no", *units.iterdir(), env=env)
    output_of(analyze, "security", "--offline=true", "--threshold=45", units / "gpukeeld.service")


def test_a_clone_installed_to_a_prefix_needs_no_checkout_and_uninstalls_cleanly(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    output_of("git", "clone", "--depth=1", f"file://{REPOSITORY}", clone)

    def make(*arguments):
        quick = "OPTIONS=-DCMAKE_BUILD_TYPE=Debug"
        output_of(
            "make", "-C", clone, *arguments, quick, env=clean_environment() | {"MAKEFLAGS": ""}
        )

    make("install", f"DESTDIR={tmp_path}/stage", "PREFIX=/usr")
    assert (tmp_path / "stage/usr/share/man/man8/gpukeeld.8").exists()
    make("uninstall", f"DESTDIR={tmp_path}/stage", "PREFIX=/usr")
    left = [path for path in (tmp_path / "stage").rglob("*") if not path.is_dir()]
    assert left == [tmp_path / "stage/etc/gpukeel/gpukeel.conf"]

    make("install", f"PREFIX={prefix}")
    for file in ("tests/packages/use.sh", "tests/fixtures/saved/kernel.log"):
        shutil.copy(clone / file, tmp_path)
    shutil.rmtree(clone)
    env = clean_environment() | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    assert_used(output_of(tmp_path / "use.sh", env=env))

    env["PKG_CONFIG_PATH"] = str(next(prefix.glob("lib*/**/pkgconfig")))
    flags = output_of("pkg-config", "--cflags", "--libs", "gpukeel", env=env).split()
    output_of("cc", prefix / "share/doc/gpukeel/examples/cap.c", *flags, "-o", tmp_path / "cap")
