"""Incidents sent straight to the real Alertmanager, with no Prometheus between."""

import signal

from harness import wait_for


def start(node, alertmanager, more=""):
    node.configure(f"[notify am]\nurl = {alertmanager.url}/\nformat = alertmanager\n{more}")
    return node.start()


def active(alertmanager):
    return [alert["labels"] for alert in alertmanager.get("/api/v2/alerts")]


def test_xid_79_pages_and_is_resolved_after_a_reboot(node, alertmanager, receiver):
    agent = start(node, alertmanager)
    node.sim("fault", "lost", "--gpu", 3)
    alert = receiver.wait_alert(rule="off-bus", gpu="3", severity="critical", route="page")
    assert "reboot" in alert["annotations"]["next"]

    assert agent.stop() == 0
    node.sim("reboot", "--uptime", 3600)
    node.start()
    assert receiver.wait_alert("resolved", rule="off-bus")["labels"] == alert["labels"]
    assert not active(alertmanager)


def test_an_escalation_replaces_the_alert(node, alertmanager, receiver):
    agent = start(node, alertmanager)
    node.sim("fault", "remap-pending")
    receiver.wait_alert(
        route="ticket", rule="xid"
    )  # the reading may come first, and is then merged
    with open(node.env["GPUKEEL_CONFIG"], "a") as config:
        config.write("[rules]\nxid = fail\n")
    agent.process.send_signal(signal.SIGHUP)
    receiver.wait_alert(route="page")
    wait_for(lambda: [each["route"] for each in active(alertmanager)] == ["page"], "one alert")


def test_a_standing_alert_is_renewed_and_a_test_arrives(node, alertmanager, receiver):
    start(node, alertmanager)
    node.sim("fault", "lost")
    alert = receiver.wait_alert(rule="off-bus")

    def renewed():
        return [each["endsAt"] for each in alertmanager.get("/api/v2/alerts")]

    first = renewed()
    wait_for(lambda: renewed() > first, "a reminder")
    assert active(alertmanager) == [alert["labels"]]
    assert node.cli("notify", "test").returncode == 0
    receiver.wait_alert(rule="test")
