"""The size of a run, and a plain client and gauges for an agent under strain."""

import contextlib
import json
import os
import socket
from pathlib import Path

from harness import PATIENCE, children_of

FULL = os.environ.get("STRESS_SIZE") == "full"
NOBODY = 65534
MIB = 1 << 20


def sized(small, full):
    return full if FULL else small


@contextlib.contextmanager
def as_user(uid):
    """A socket's peer is known by who it was when it connected."""
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def connect_socket(node):
    client = socket.socket(socket.AF_UNIX)
    try:
        client.connect(node.env["GPUKEEL_SOCKET"])
    except OSError:
        client.close()
        raise
    client.settimeout(PATIENCE)
    return client


def read_to_end(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def exchange(node, route, body=None):
    """(status, reply) from the control socket, or OSError if the agent is gone before its end."""
    text = "" if body is None else json.dumps(body)
    with connect_socket(node) as client:
        method = "POST" if text else "GET"
        head = f"{method} /api/v1/{route} HTTP/1.0\r\nContent-Length: {len(text)}\r\n\r\n"
        client.sendall((head + text).encode())
        head, _, reply = read_to_end(client).partition(b"\r\n\r\n")
    try:
        return int(head[9:12]), json.loads(reply)
    except ValueError:
        raise ConnectionResetError("the reply is cut off") from None


def ask(node, route, body=None):
    status, reply = exchange(node, route, body)
    assert status == 200, reply
    return reply


def targets(node):
    """Each GPU's power target."""
    return [gpu["settings"]["power-limit"]["target"] for gpu in ask(node, "settings")["gpus"]]


def set_power(node, gpu, watts):
    body = {"gpus": str(gpu), "settings": {"power-limit": watts}}
    return exchange(node, "settings/set", body)


def xid_line(gpu, code):
    return f"NVRM: Xid (PCI:{gpu['pci'].removesuffix('.0')}): {code}, pid=7, name=train, Ch 8"


def worker_of(agent):
    (worker,) = agent.children("gpukeeld")
    return worker


def family_of(agent):
    return [agent.process.pid, *children_of(agent.process.pid)]


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def memory_bytes(pid, kind="RssAnon"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{kind}:")[2].split()[0]) * 1024


def seconds_without_a_sample(agent, since, until):
    """In history, over the whole seconds between two times."""
    query = f"signals=power&gpus=0&step=1s&since={int(since) + 1}&until={int(until)}"
    (series,) = json.loads(agent.get(f"/api/v1/history?{query}"))["series"]
    return series["mean"].count(None)
