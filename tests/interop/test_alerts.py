"""From a fault to the person on call, through the real Prometheus and Alertmanager."""

import json

from monitoring import Prometheus


def test_a_lost_gpu_reaches_the_receiver(scratch, node, agent, alertmanager, receiver):
    rule = {"alert": "Lost", "expr": "gpukeel_gpu_present == 0"}
    rules = scratch / "rules.yml"
    rules.write_text(json.dumps({"groups": [{"name": "gpu", "rules": [rule]}]}))
    with Prometheus(scratch, agent.address, rules=[rules], alertmanager=alertmanager):
        node.sim("fault", "lost", "--gpu", 3)
        receiver.wait_alert(alertname="Lost", gpu="3")
