"""`diagnose` on a 1 GB syslog, beside `grep -c NVRM`."""

import json
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import BIN, clean_environment

from bench import Bench, Figure

BLOCKS = 1000  # of a megabyte, each followed by one Xid
ROUNDS = 5
CHATTER = [
    "systemd[1]: Started session-{0}.scope - Session {0} of User train.",
    "sshd[{0}]: Accepted publickey for train from 192.0.2.7 port {0} ssh2: ED25519 SHA256:kQ{0:x}",
    'kubelet[2210]: I1225 {0} kubelet.go:2421] "SyncLoop (PLEG): event for pod" pod="ml/job-{0}"',
    "slurmd[1804]: launch task StepId={0}.0 request from UID:1001 GID:1001 HOST:192.0.2.9",
    "CRON[{0}]: (root) CMD (command -v debian-sa1 > /dev/null && debian-sa1 1 1)",
    "kernel: [{0}.104729] IPv6: ADDRCONF(NETDEV_CHANGE): veth{0:x}: link becomes ready",
    'kernel: [{0}.220113] audit: type=1400 audit({0}.1:7): apparmor="STATUS" name="job-{0}"',
    "kernel: [{0}.731554] mlx5_core 0000:29:00.0 ib0: Link up",
]


def write_syslog(path: Path) -> None:
    chance = random.Random(1)
    block = ""
    while len(block) < 1_000_000:
        block += f"STAMP node117 {chance.choice(CHATTER).format(chance.randrange(60000))}\n"
    with open(path, "w") as log:
        for minute in range(BLOCKS):
            stamp = f"Dec 20 {minute // 60:02}:{minute % 60:02}:00"
            chatter = block.replace("STAMP", stamp)
            log.write(chatter[: chatter.index("\n", 1_000_000) + 1])
            log.write(
                f"{stamp} node117 kernel: [{minute * 60}.000000] NVRM: Xid (PCI:0000:5d:00): 31, "
                f"pid={minute + 1000}, name=train, Ch 00000008, intr 10000000. MMU Fault\n"
            )


def timed(*command: str | Path) -> tuple[float, float, str]:
    """(CPU seconds, peak resident megabytes, output)"""
    done = subprocess.run(
        ["time", "-f", "%U %S %M", *command],
        env=clean_environment() | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
    )
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return user + system, kibibytes * 1024 / 1e6, done.stdout


def measure(bench: Bench) -> Iterator[Figure]:
    syslog = bench.directory / "syslog"
    write_syslog(syslog)
    ours, greps = [], []
    for _ in range(ROUNDS):
        ours.append(timed(BIN / "gpukeel", "diagnose", "--json", syslog))
        greps.append(timed("grep", "-c", "NVRM", syslog))
    (seconds, _, report), (grep_seconds, _, count) = min(ours), min(greps)
    assert [event["count"] for event in json.loads(report)["events"]] == [int(count)] == [BLOCKS]

    speed, memory = grep_seconds / seconds, max(megabytes for _, megabytes, _ in ours)
    yield Figure(
        "`diagnose` on a 1 GB syslog, CPU",
        f"{seconds:.2f} s",
        f"`grep -c NVRM` {grep_seconds:.2f} s ({speed:.2f}× its speed)",
        "at least 0.5×",
        speed >= 0.5,
    )
    yield Figure("Its peak resident memory", f"{memory:.1f} MB", "", "under 20 MB", memory < 20)
