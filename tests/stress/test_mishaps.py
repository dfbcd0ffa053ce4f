"""Disks, clocks, rivals and floods: the agent says what is wrong, and goes on watching."""

import contextlib
import glob
import json
import random
import shutil
import subprocess
import time

import pytest
from harness import BUILD, PATIENCE, Agent, findings, wait_for
from strain import (
    MIB,
    ask,
    exchange,
    memory_bytes,
    seconds_without_a_sample,
    set_power,
    sized,
    targets,
    worker_of,
    xid_line,
)

DAY = 86400
PAGE = 4096


def mount(*arguments):
    return subprocess.run(["mount", *arguments], capture_output=True).returncode == 0


@pytest.fixture
def disk(node):
    """The state directory, as a small file system of its own."""
    state = node.directory / "state"
    if not mount("-t", "tmpfs", "-o", "size=2m", "tmpfs", state):
        pytest.skip("cannot mount a tmpfs")
    yield state
    subprocess.run(["umount", "--lazy", state], check=True)


def fill(disk):
    with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while filler.write(bytes(PAGE)):
            pass


def assert_still_watching(node, agent):
    node.sim("fault", "lost", "--gpu", 1)
    agent.wait_finding("off-bus", "fail")
    agent.wait_metrics(lambda metrics: metrics.value("gpu_present", gpu=1) == 0)


def test_a_disk_that_fills_again_and_again(node, disk):
    agent = node.start()
    for watts in range(400, 400 + sized(2, 20)):
        assert set_power(node, 0, watts)[0] == 200
        fill(disk)
        refusal = wait_for(lambda: refusal_of_a_change(node), "the store's spare room to run out")
        assert "full" in refusal
        agent.wait_finding("store")
        (disk / "filler").unlink()
        # History and accounting, if they met the full disk, are written again when the minute ends.
        agent.wait_report(lambda report: report["verdict"] == "ok", timeout=60 + PATIENCE)
        agent.kill()
        agent = node.start()
        assert targets(node)[0] == f"{watts} W"


def refusal_of_a_change(node):
    status, reply = exchange(node, "silence/add", {"rule": "xid", "for_ms": 1000})
    return reply["error"] if status != 200 else None


def make_read_only(disk):
    assert mount("-o", "remount,ro", disk)


@pytest.mark.parametrize("end", [Agent.stop, Agent.kill])
@pytest.mark.parametrize("spoil", [fill, make_read_only])
def test_targets_hold_after_a_boot_with_a_disk_that_takes_no_writes(
    node, disk, outside, spoil, end
):
    agent = node.start()
    assert set_power(node, 0, 500)[0] == 200
    end(agent)
    node.sim("reboot")
    spoil(disk)

    agent = node.start()
    other = outside(node.env)
    wait_for(lambda: other.watts(0) == 500, agent.log)
    assert_still_watching(node, agent)
    agent.wait_finding("store", "warn")
    assert "could not be stored" in refusal_of_a_change(node)


@pytest.mark.parametrize("spoil", [fill, make_read_only])
def test_a_first_start_on_a_disk_that_takes_no_writes(node, disk, spoil):
    spoil(disk)
    agent = node.start()
    agent.wait_finding("store", "warn")
    assert_still_watching(node, agent)


def damaged(content, chance):
    content = bytearray(content)
    page = chance.randrange(len(content) // PAGE) * PAGE
    match chance.randrange(4):
        case 0:
            del content[page + chance.randrange(PAGE) :]
        case 1:
            content[page : page + PAGE] = bytes(PAGE)
        case 2:
            content[page : page + PAGE] = chance.randbytes(PAGE)
        case 3:
            for _ in range(50):
                content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    return content


def test_a_store_that_is_damaged_at_random(make_node):
    node, chance, noticed = make_node("--gpus", 2), random.Random(1), 0
    state = node.directory / "state"
    subprocess.run([BUILD / "bench/invent_past", "20m"], env=node.env, check=True)
    agent = node.start()
    assert_still_watching(node, agent)
    assert set_power(node, 0, 500)[0] == 200 and agent.stop() == 0
    sound = (state / "gpukeel.db").read_bytes()

    for _ in range(rounds := sized(8, 200)):
        shutil.rmtree(state)
        state.mkdir()
        (state / "gpukeel.db").write_bytes(damaged(sound, chance))
        agent = node.start()
        for route in ("history?signals=power", "jobs", "incident?incident=1", "timeline"):
            assert exchange(node, route)[0] in (200, 404, 500)
        report = agent.wait_verdict("fail")
        assert findings(report, "off-bus")
        said = bool(findings(report, "store"))
        assert said or targets(node)[0] == "500 W", "a target was lost without a word"
        noticed += said
        assert agent.stop() == 0
    print(f"{rounds} damaged stores; {noticed} were reported")


def test_a_changed_digit_in_the_store_is_not_taken_for_a_target(node, agent):
    assert set_power(node, 0, 500)[0] == 200 and agent.stop() == 0
    node.sim("reboot")
    path = node.directory / "state/gpukeel.db"
    assert b'"500 W"' in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b'"500 W"', b'"400 W"'))

    assert "damaged" in node.start().wait_finding("store")["evidence"][0]
    assert targets(node)[0] is None


class Clock:
    """The wall clock of the programs that start from now on. The steady clock is left alone."""

    def __init__(self, node):
        found = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1") or pytest.skip("needs faketime")
        self.path = node.directory / "clock"
        self.set(0)
        node.env |= {
            "LD_PRELOAD": found[0],
            "FAKETIME_TIMESTAMP_FILE": str(self.path),
            # Simulated energy grows with the clock there, and would fall as no real GPU's does.
            "FAKETIME_SKIP_CMDS": "gpukeel-probe",
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def set(self, seconds_ahead):
        self.path.with_suffix(".new").write_text(f"{seconds_ahead:+d}\n")
        self.path.with_suffix(".new").rename(self.path)


def test_the_clock_jumps_both_ways(make_node):
    node = make_node("--gpus", 2)
    clock = Clock(node)
    agent = node.start()
    assert set_power(node, 0, 500)[0] == 200
    node.sim("fault", "xid", 48, "--gpu", 1)
    agent.wait_verdict("fail")
    before = findings(agent.report())

    for jump in (3600, -3600, 400 * DAY, -400 * DAY, 60 - int(time.time()), 0):
        clock.set(jump)
        year = time.strftime("%Y", time.gmtime(time.time() + jump))
        agent.wait_report(lambda report, year=year: report["time"].startswith(year))
        agent.wait_samples(2)
        report = agent.report()
        assert [f["incident"] for f in findings(report)] == [f["incident"] for f in before], jump
        assert report["gpus"][0]["readings"]["power_limit_watts"] == 500
    assert agent.metrics().value("probe_starts_total") == 1
    assert json.loads(agent.get("/api/v1/history?signals=power&since=5m"))["series"]
    assert len(ask(node, "incidents?all=1")["incidents"]) == len(before)


@pytest.mark.parametrize("own_socket", [False, True])
def test_of_two_agents_that_start_at_once_one_remains(make_node, own_socket):
    node = make_node("--gpus", 1)

    def start(number):
        socket = node.env["GPUKEEL_SOCKET"] + (str(number) if own_socket else "")
        command = [node.bin / "gpukeeld", "--socket", socket]
        process = subprocess.Popen(command, env=node.env, stderr=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process, socket

    for _ in range(1 if own_socket else sized(10, 200)):
        with contextlib.ExitStack() as stack:
            rivals = dict(map(start, range(2)))
            (loser,) = wait_for(
                lambda r=rivals: [p for p in r if p.poll() is not None], "a refusal"
            )
            assert loser.returncode == 1 and "another" in loser.stderr.read()
            del rivals[loser]
            ((winner, socket),) = rivals.items()
            assert "watching" in winner.stderr.readline()
            assert "agent" in node.report("--socket", socket)


def test_a_hundred_thousand_kernel_lines_a_second(node):
    agent = node.start()
    gpus, seconds = agent.wait_verdict("ok")["gpus"], sized(3, 30)
    noise = "IN=eth0 OUT= SRC=192.0.2.1 DST=192.0.2.2 LEN=60 PROTO=TCP SPT=40000 DPT=22"
    lines = [xid_line(gpus[i % 8], 13) if i % 16 < 8 else noise for i in range(10_000)]
    began, calm = time.time(), memory_bytes(worker_of(agent))
    boot = began - DAY

    with open(node.root / "dev/kmsg", "r+") as log:
        sequence = int(log.read().splitlines()[-1].split(",")[1]) + 1
        for batch in range(10 * seconds):
            time.sleep(max(began + batch / 10 - time.time(), 0))
            first, stamp = sequence + batch * len(lines), int((time.time() - boot) * 1e6)
            log.write("".join(f"4,{first + i},{stamp},-;{t}\n" for i, t in enumerate(lines)))
            log.flush()
    written = time.time()

    def counted(metrics):
        return sum(value for _, value in metrics.select("xid_events_total", code=13))

    total = 10 * seconds * len(lines)
    assert counted(agent.wait_metrics(lambda metrics: counted(metrics) >= total / 2)) == total / 2
    ended, grown = time.time(), memory_bytes(worker_of(agent)) - calm
    print(
        f"{total} lines in {written - began:.1f} s; counted {ended - written:.2f} s after the last"
    )
    print(f"memory grew by {grown // 1024} KiB")
    assert seconds_without_a_sample(agent, began, ended) == 0 and grown < 4 * MIB
    assert_still_watching(node, agent)
