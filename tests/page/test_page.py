"""What a person sees and does. The `page` fixture also requires a clean console."""

import os
import re
import signal
import subprocess

from harness import BUILD, wait_for
from selenium.webdriver import ActionChains, Keys

MARKUP = "<img onerror>"
POWER = "#charts > .chart:nth-of-type(5)"

# The share of a chart's width, from the left, at which each of its inked columns stands.
INKED = """
const canvas = document.querySelector(arguments[0] + " canvas");
const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const columns = new Set();
for (let i = 0; i < data.length; i += 4)
    if (data[i + 3] > 150 && Math.abs(data[i] - data[i + 2]) > 60) columns.add(i / 4 % width);
return [...columns].map((x) => x / width);
"""


def start_with_past(node, span):
    node.sim("load", 90)
    subprocess.run([BUILD / "bench/invent_past", span], env=node.env, check=True)
    return node.start()


def test_a_fault_appears_with_its_evidence_and_next_step(page, node, agent):
    node.sim("load", 90)
    page.open(agent)
    page.wait("#headline", "OK", "sim-hgx-h100")
    page.wait("#findings", "No open incidents")
    page.wait(".tile:nth-child(8)", "GPU 7", "90%", "/700 W", "Gen5 ×16", "18/18 up")

    node.sim("fault", "lost", "--gpu", 3)
    page.wait("#headline", "FAIL", "drain, then reboot")
    page.wait(".finding", "fell off the PCIe bus", "hardware", "Drain the node", "NVRM: Xid")
    page.wait(".tile:nth-child(4)", "FAIL", "lost no readings")
    page.wait("#marks", "Xid 79 on GPU 3", "inc-1")
    page.wait("#lanes .readout", "GPU 3 no data")
    assert page.driver.title.startswith("FAIL sim-hgx-h100")


def test_names_and_log_lines_stay_text(page, node, agent):
    node.sim("load", 90, "--gpu", 0, "--name", MARKUP)
    node.sim("fault", "xid", 48, "--gpu", 1, "--name", MARKUP, "--text", "<script>x()</script>")
    page.open(agent)
    page.wait(".tile:nth-child(1)", MARKUP)
    page.wait(".finding pre", "<script>x()</script>")
    page.wait("#marks", MARKUP)
    assert not page.driver.find_elements("css selector", "img, body script")

    page.find('#views a[href*="jobs"]').click()
    page.wait("#view .card:first-child", "GPU hours", MARKUP)
    page.wait("#view .card:last-child", "Processes now", MARKUP)
    assert not page.driver.find_elements("css selector", "img, body script")


def test_idle_is_told_from_throttled_and_the_odd_one_is_named(page, node, agent):
    node.sim("load", 90, "--gpu", "1-7")
    page.open(agent, "#range=1m")
    page.wait("#lanes .readout", "GPU 0 idle", "GPU 1–7 busy")
    page.wait(POWER, "Power GPU 0", "median")

    node.sim("fault", "throttle", "power-brake", "--gpu", 5)
    page.wait("#lanes .readout", "GPU 0 idle", "GPU 5 throttled")
    page.wait(".tile:nth-child(6)", "Held by brake")


def test_time_without_readings_is_a_gap(page, node):
    page.open(start_with_past(node, "30m"), "#range=1h")
    page.wait_drawn("1h")
    inked = page.run(INKED, POWER)
    assert 0.5 < min(inked) < 0.65 and max(inked) > 0.95


def test_cursor_and_zoom_are_shared_and_a_link_keeps_them(page, node):
    agent = start_with_past(node, "1h")
    page.open(agent, "#range=1h")
    page.wait_drawn("1h")
    page.find(".tile:nth-child(3)").click()
    page.wait(POWER, "GPU 2", "others")

    drag = ActionChains(page.driver, duration=0).move_to_element(page.find(f"{POWER} .frame"))
    drag.perform()
    page.find("#lanes .cursor:not([hidden])")
    assert not page.driver.find_elements("css selector", ".chart:not([hidden]) .cursor[hidden]")
    drag.click_and_hold().move_by_offset(60, 0).release().perform()
    link = wait_for(lambda: re.fullmatch(r"#gpu=2&range=(\w+)&until=\S+Z", page.place()))
    page.wait_drawn(link[1])
    seen = page.wait("#ranges", "Not live", "GPU 2 is in front"), page.text(".readout")

    page.open(agent, link[0])
    page.wait_drawn(link[1])
    assert (page.text("#ranges"), page.text(".readout")) == seen
    page.find('#ranges a[href$="2y"]').click()
    page.wait_drawn("2y")


def test_the_keyboard_is_enough(page, node):
    page.open(start_with_past(node, "10m"))
    page.wait_drawn("5m")
    page.press(*[Keys.TAB] * 9)
    wait_for(lambda: page.run("return document.activeElement.matches('.tile')"), "a tile's focus")
    page.press(Keys.ENTER)
    page.wait("#ranges", "is in front")
    assert page.run("return document.activeElement.matches('.tile[aria-current]')")

    page.press("-")
    page.wait_drawn("10m")
    page.press("[")
    page.wait("#ranges", "Not live")
    page.find("#charts").send_keys(Keys.LEFT)
    page.find("#lanes .cursor:not([hidden])")
    moment = page.text(".moment")
    page.press(Keys.LEFT)
    assert page.text(".moment") != moment
    page.press("n")
    page.wait("#ranges", "Live")


def test_a_lost_connection_is_plain_and_heals(page, node, agent):
    page.open(agent)
    page.wait("#headline", "OK")
    os.kill(pid := agent.children("gpukeeld")[0], signal.SIGSTOP)
    try:
        page.wait("#trouble", "Connection lost", "All that is below is from")
        assert "NO DATA" in page.text("#headline") and "OK" not in page.text("#headline")
    finally:
        os.kill(pid, signal.SIGCONT)
    page.wait("#headline", "OK")
    assert not page.text("#trouble")


def test_settings_topology_and_audit(page, node, agent):
    assert node.cli("config", "set", "--gpus", "0-3", "--power-limit", 600).returncode == 0
    page.open(agent, "#view=settings")
    page.wait("#view", "power-limit 0–3 600 W 600 W", "HOLDS", "4–7 700 W", "700 W -> 600 W")
    page.find('#views a[href*="topology"]').click()
    page.wait(".matrix", "GPU0 · NV18", "PIX")
    page.find('#views a[href*="audit"]').click()
    page.wait("#view", "PASS", "CPU governor", "Coverage")


def test_every_view_fits_a_phone_in_light_and_dark(page, agent):
    def background():
        return page.run("return getComputedStyle(document.body).backgroundColor")

    page.emulate(360, 700, "dark")
    page.open(agent, "#gpu=nonsense&range=0x&until=never")
    page.wait_drawn("5m")
    for view, words in enumerate(["GPU 7", "Processes now", "Target", "NV18", "PASS"], 1):
        page.find(f"#views a:nth-child({view})").click()
        page.wait("#view", words)
        assert page.run("return document.documentElement.scrollWidth") <= 360, words

    dark = background()
    page.find("#theme").click()
    assert background() != dark
    page.run("localStorage.clear()")


def test_a_rack_of_gpus_and_a_node_with_none(page, make_node):
    rack = make_node("--gpus", 80)
    rack.configure("", base="")
    page.open(rack.start(), "#range=30d")
    page.wait(".tile:nth-child(80)", "GPU 79")
    page.wait("#lanes .readout", "GPU 0–79")

    dark = make_node("--profile", "geforce")
    dark.sim("fault", "no-driver")
    page.open(dark.start())
    page.wait(".finding", "driver is not loaded")
    page.wait_drawn("5m")


def test_without_dygraphs_only_the_charts_are_missing(page, node, agent):
    node.sim("fault", "xid", 31)
    page.driver.execute_cdp_cmd("Network.enable", {})
    page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/dygraph.js"]})
    try:
        page.open(agent)
        page.wait("main", "built without dygraphs", "GPU 7", "Xid 31 on GPU 0")
    finally:
        page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
