"""Faults of several sizes, injected into recorded runs of healthy H100s (if they are at hand)."""

import gzip
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from harness import SHARED, gpukeel

from bench import Bench, Figure

HEADER = "timestamp, index, power.draw [W], temperature.gpu, utilization.gpu [%], clocks.sm [MHz]"
AFTER = timedelta(minutes=10)


@dataclass
class Reading:
    watts: float
    celsius: float
    busy: float
    megahertz: float


Run = dict[datetime, dict[int, Reading]]
Fault = Callable[[Reading, list[Reading], int], Reading]


def read_run(path: Path) -> Run:
    """nvidia-smi dmon -o DT, as CSV without a header."""
    run: Run = {}
    with gzip.open(path, "rt") as lines:
        for line in lines:
            cells = line.replace(" ", "").split(",")
            if len(cells) > 13 and all(cells[i].isdigit() for i in (2, 3, 4, 6, 13)):
                time = datetime.fromisoformat(f"{cells[0]}T{cells[1].replace(':', '')}")
                figures = (float(cells[i]) for i in (3, 4, 6, 13))
                run.setdefault(time, {})[int(cells[2])] = Reading(*figures)
    return run


def slow(own: Reading, siblings: list[Reading], percent: int) -> Reading:
    share = 1 - percent / 100
    watts = share * statistics.median(sibling.watts for sibling in siblings)
    megahertz = share * statistics.median(sibling.megahertz for sibling in siblings)
    return replace(own, watts=watts, megahertz=megahertz) if own.busy >= 50 else own


def hot(own: Reading, siblings: list[Reading], degrees: int) -> Reading:
    return replace(own, celsius=degrees + statistics.median(s.celsius for s in siblings))


def inject(run: Run, start: datetime, victim: int, fault: Fault, size: int) -> Run:
    # Minutes are counted from a log's start, and a fault may begin anywhere in one.
    before = timedelta(minutes=2 + victim / 8)
    faulty = {time: dict(gpus) for time, gpus in run.items() if -before <= time - start <= AFTER}
    for time, gpus in faulty.items():
        if time >= start and victim in gpus and len(gpus) > 2:
            siblings = [reading for gpu, reading in gpus.items() if gpu != victim]
            gpus[victim] = fault(gpus[victim], siblings, size)
    return faulty


def as_csv(run: Run) -> str:
    rows = [HEADER]
    for time, gpus in run.items():
        stamp = f"{time:%Y/%m/%d %H:%M:%S}.000"
        for gpu, r in sorted(gpus.items()):
            rows.append(
                f"{stamp}, {gpu}, {r.watts:.0f}, {r.celsius:.0f}, {r.busy}, {r.megahertz:.0f}"
            )
    return "\n".join(rows) + "\n"


def suspects(log: str, *options: str | Path) -> dict[int, dict[str, str]]:
    report = json.loads(gpukeel("diagnose", "--json", *options, "-", input=log).stdout)
    assert report["verdict"] != "unknown"
    return {gpu: f for f in report["findings"] if f["severity"] != "info" for gpu in f["gpus"]}


def delay(run: Run, start: datetime, victim: int, fault: Fault, size: int) -> tuple[float, int]:
    """(seconds until the victim is named, or -1; other GPUs named)"""
    named = suspects(as_csv(inject(run, start, victim, fault, size)))
    finding = named.pop(victim, None)
    if not finding:
        return -1, len(named)
    since = datetime.fromisoformat(finding["since"]).replace(tzinfo=None)
    return (since - start).total_seconds(), len(named)


def detection(runs: list[Run], what: str, fault: Fault, size: int) -> Figure:
    """Each GPU of each run in turn, each struck at another time."""
    trials = [
        delay(run, list(run)[len(run) // 4 + victim * len(run) // 20], victim, fault, size)
        for run in runs
        for victim in range(8)
    ]
    delays = [seconds for seconds, _ in trials if seconds >= 0]
    spread = f"after {min(delays):.0f} to {max(delays):.0f} s; " if delays else ""
    wrong = sum(others for _, others in trials)
    return Figure(what, f"{len(delays)} of {len(trials)} found", f"{spread}{wrong} others named")


def false_alarms(bench: Bench, logs: list[str], thresholds: str) -> int:
    config = bench.directory / "gpukeel.conf"
    config.write_text("[thresholds]\n" + thresholds.replace(", ", "\n") + "\n")
    return sum(len(suspects(log, "--config", config)) for log in logs)


def measure(bench: Bench) -> Iterator[Figure]:
    paths = sorted(SHARED.glob("data/captures/csv/dmon_*h100*.csv.gz"))
    if not paths:
        print(f"Skipped: no recorded runs in {SHARED}", file=sys.stderr)
        return
    runs = {path.name: read_run(path) for path in paths}
    logs = [as_csv(run) for run in runs.values()]
    for thresholds in (
        "",
        "straggler-clock = 7, straggler-power = 5, hotter = 10",
        "straggler-clock = 3, straggler-power = 1, hotter = 5",
    ):
        what = f"{len(logs)} healthy runs, {thresholds or 'default thresholds'}"
        yield Figure(what, f"{false_alarms(bench, logs, thresholds)} GPUs named")

    full = [run for name, run in runs.items() if name.startswith("dmon_8x")]
    for percent in (10, 15, 17, 25, 40):
        yield detection(full, f"Clock and power {percent}% below the siblings", slow, percent)
    for degrees in (10, 15, 17, 20):
        yield detection(full, f"{degrees} °C above the siblings", hot, degrees)
