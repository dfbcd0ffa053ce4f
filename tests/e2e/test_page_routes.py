"""What the agent serves for its web page. tests/page has the browser's side."""

import http.client
import json

from harness import REPOSITORY, wait_for


def marks(agent, query=""):
    reply = json.loads(agent.get(f"/api/v1/timeline{query}"))
    return [(mark["kind"], mark["gpu"], mark["text"]) for mark in reply["marks"]]


def test_the_page_is_embedded_locked_down_and_for_localhost(agent):
    connection = http.client.HTTPConnection("127.0.0.1", agent.port)
    connection.request("GET", "/")
    response = connection.getresponse()
    policy = response.getheader("Content-Security-Policy")
    assert response.read() == (REPOSITORY / "web/index.html").read_bytes()
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    connection.close()

    assert agent.get("/main.js") == (REPOSITORY / "web/main.js").read_text()
    assert agent.request("/package.json")[0] == 404
    for path in ("/", "/main.js", "/api/v1/overview", "/api/v1/timeline"):
        assert agent.request(path, headers={"Host": "node117.example"})[0] == 403


def test_the_timeline_outlives_restarts_and_reboots(node, agent):
    node.sim("fault", "xid", 48, "--gpu", 2, "--name", "train.py")
    agent.wait_verdict("fail")
    assert node.cli("config", "set", "--gpus", 1, "--power-limit", 600).returncode == 0
    node.sim("reload")
    wanted = {("xid", 2), ("incident", 2), ("closed", 2), ("setting", 1), ("driver", None)}
    wait_for(lambda: wanted <= {mark[:2] for mark in marks(agent)}, lambda: marks(agent))

    for restart in (["calls"], ["reboot"]):
        agent.stop()
        node.sim(*restart)
        agent = node.start()
        agent.wait_samples(2)
        assert marks(agent).count(("xid", 2, "Xid 48 on GPU 2, in train.py")) == 1

    assert not marks(agent, "?since=2h&until=1h")
    status, refusal = agent.request("/api/v1/timeline?since=soon")
    assert status == 400 and "since" in refusal
