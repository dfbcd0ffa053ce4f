"""Record a node, play it back, and compare what gpukeel makes of the two."""

import json
import re

from harness import Node

# These follow the clock, on the simulator or on any machine.
MOVING = re.compile(r"energy|_seconds")


def record(node, path, duration="0"):
    done = node.cli("selftest", "--json", "--duration", duration, "--record", path)
    assert json.loads(done.stdout)["recorded"], done.stderr
    return [json.loads(line) for line in path.read_text().splitlines()]


def play(directory, path):
    return Node(directory, "--recording", path)


def unrecorded(node):
    return (node.directory / "unrecorded-calls.txt").read_text().splitlines()


def steady(value):
    """Without what a recording replaces, and what moves by itself."""
    if isinstance(value, dict):
        return {key: steady(each) for key, each in value.items() if not MOVING.search(key)}
    return [steady(each) for each in value] if isinstance(value, list) else value


def leaves(value, path=""):
    if isinstance(value, (dict, list)) and value:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}/{key}")
    else:
        yield path, value


def gist(report):
    """A report, less its sentences."""
    found = sorted((f["rule"], f["severity"], f["action"], f["gpus"]) for f in report["findings"])
    events = sorted(
        (e["kind"], e["pci"] or "", e["code"] or 0, e["count"]) for e in report["events"]
    )
    parts = {key: report[key] for key in ("verdict", "action", "driver", "gpus")}
    return parts | {"findings": found, "events": events}


def view(node):
    """All that the commands which only look say of a node."""

    def ask(*command):
        done = node.cli(*command, "--json")
        return json.loads(done.stdout) if done.stdout else done.returncode

    audit = ask("audit")
    return {
        "status": gist(ask("status")),
        "audit": {item["id"]: [item["state"], item.get("severity")] for item in audit["items"]},
        "topo": ask("topo"),
        "config": ask("config", "get"),
        "limits": ask("config", "limits"),
    }


REPLACED = re.compile(r"/(node|time|uuid|serial|pid|name|uid|user|job|pod|container)$")


def differences(original, played):
    """(how many values were compared, those that differ). A replaced name need only be there."""
    ours, theirs = dict(leaves(steady(original))), dict(leaves(steady(played)))

    def alike(path):
        a, b = ours.get(path, "absent"), theirs.get(path, "absent")
        return a == b or (REPLACED.search(path) and a and b and "absent" not in (a, b))

    paths = sorted(ours.keys() | theirs.keys())
    return len(paths), {p: (ours.get(p), theirs.get(p)) for p in paths if not alike(p)}
