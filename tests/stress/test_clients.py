"""Crowds of clients that are slow, idle or greedy, on TCP and on the control socket."""

import contextlib
import resource
import socket
import subprocess
import time
from statistics import median

import pytest
from harness import BUILD, PATIENCE, only_as_root, wait_for
from strain import (
    MIB,
    NOBODY,
    as_user,
    ask,
    connect_socket,
    descriptors,
    memory_bytes,
    read_to_end,
    seconds_without_a_sample,
    set_power,
    sized,
    worker_of,
)

CONNECTIONS_MAX = 128
CLIENTS = sized(300, 1000)
SECONDS = sized(3, 20)

LARGE_ANSWER = b"GET /api/v1/history?signals=power&since=3h&step=1s HTTP/1.1\r\n\r\n"
HEADER = b"X-Filler: " + b"x" * 4000 + b"\r\n"

# What each sends first, and then again and again. None of them reads.
MANNERS = {
    "idle": (b"", b""),
    "slow": (b"GET /metrics HTTP/1.1\r\nX-Slow: ", b"x"),
    "long line": (b"GET /", b"x" * 4000),
    "long headers": (b"GET /metrics HTTP/1.1\r\n", HEADER),
    "large body": (b"POST /api/v1/jobs HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n", HEADER),
    "endless chunk": (
        b"POST /api/v1/jobs HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
        b"0" * 4000,
    ),
    "pipelined": (b"", b"GET /metrics HTTP/1.1\r\n\r\n" * 2000),
    "large answer": (LARGE_ANSWER, b""),
}


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # as under systemd


@pytest.fixture
def connect(node):
    """connect() to the control socket, or connect(agent) over TCP; all are closed afterwards."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))

    def one(agent=None, source="127.0.0.1"):
        if not agent:
            return stack.enter_context(connect_socket(node))
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(PATIENCE)
        client.bind((source, 0))
        client.connect(("127.0.0.1", agent.port))
        return client

    with contextlib.ExitStack() as stack:
        yield one


def offer(client, data):
    client.setblocking(False)
    with contextlib.suppress(BlockingIOError, ConnectionError):
        client.send(data)


def timed(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def test_caps_hold_and_samples_and_scrapes_go_on(node, connect):
    subprocess.run([BUILD / "bench/invent_past", "3h"], env=node.env, check=True)
    agent = node.start(preexec_fn=limit_descriptors)
    worker, began = worker_of(agent), time.time()
    calm, manners, crowd = descriptors(worker), list(MANNERS.values()), []

    for number in range(2 * CLIENTS):
        first, again = manners[number // 2 % len(manners)]
        crowd.append((connect(agent if number % 2 else None), again))
        offer(crowd[-1][0], first)

    most, scrapes, end = 0, [], time.time() + SECONDS
    while time.time() < end:
        for client, again in crowd:
            offer(client, again)
        most = max(most, descriptors(worker))
        scrapes.append(timed(lambda: agent.get("/metrics")))
        time.sleep(0.1)
    assert set_power(node, 0, 500)[1]["outcome"] == "done"

    peak, ended = memory_bytes(worker, "VmHWM"), time.time()
    for client, _ in crowd:
        client.close()
    print(
        f"{len(crowd)} clients; {most} descriptors, from {calm}; peak memory {peak / MIB:.0f} MiB"
    )
    print(f"{len(scrapes)} scrapes: median {median(scrapes):.2f} s, slowest {max(scrapes):.2f} s")
    assert most <= calm + 2 * (CONNECTIONS_MAX + 2) and peak < 160 * MIB
    wait_for(lambda: descriptors(worker) <= calm, "the connections to close")
    wait_for(lambda: agent.request("/api/v1/history?signals=power")[0] == 200, "the queries")
    assert seconds_without_a_sample(agent, began, ended) == 0


def is_closed(client):
    client.setblocking(False)
    try:
        return not client.recv(1 << 20)
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_a_client_that_only_writes_is_dropped(agent, connect):
    client = connect()
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(MANNERS["pipelined"][1])


def answers(client):
    client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    return read_to_end(client).endswith(b"ok\n")


def test_a_crowd_does_not_displace_another_address(agent, connect):
    scraper = connect(agent, source="127.0.0.2")
    crowd = [connect(agent) for _ in range(2 * CONNECTIONS_MAX)]
    wait_for(lambda: is_closed(crowd[CONNECTIONS_MAX]), "the crowd's oldest to be dropped")
    assert answers(scraper) and answers(crowd[-1])


@only_as_root
def test_a_crowd_does_not_displace_another_user(agent, connect):
    roots = connect()
    with as_user(NOBODY):
        crowd = [connect() for _ in range(2 * CONNECTIONS_MAX)]
    wait_for(lambda: is_closed(crowd[CONNECTIONS_MAX]), "the crowd's oldest to be dropped")
    assert answers(roots) and answers(crowd[-1])


def test_questions_leave_room_in_the_store_for_changes(node, connect):
    subprocess.run([BUILD / "bench/invent_past", "3h"], env=node.env, check=True)
    agent = node.start()
    for number in range(600):
        question = LARGE_ANSWER if number < 16 else b"GET /api/v1/jobs HTTP/1.1\r\n\r\n"
        offer(connect(agent), question)
    agent.get("/healthz")
    ask(node, "silence/add", {"rule": "xid", "for_ms": 60_000})
