"""The agent's page in headless Chromium."""

import os

from harness import neighbour, wait_for
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server
--hide-scrollbars --disable-lcd-text""".split()


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = neighbour("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(neighbour("chromedriver")), options=options)
        self.emulate()

    def emulate(self, width=1400, height=1000, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, agent, place=""):
        self.driver.get("about:blank")
        self.driver.get(f"http://{agent.address}/{place}")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        found = wait_for(lambda: self.driver.find_elements("css selector", selector), selector)
        return found[0]

    def text(self, selector="body"):
        """What is shown in all that matches, with single spaces."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText).join(" ")"""
        return " ".join(self.run(script, selector).split())

    def wait(self, selector, *texts):
        def shown():
            text = self.text(selector)
            return all(each in text for each in texts) and text

        return wait_for(shown, lambda: f"{texts} in {selector}: {self.text(selector)}")

    def wait_drawn(self, span):
        self.find(f'#charts[data-drawn="{span}"]')

    def place(self):
        return self.run("return location.hash")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def complaints(self):
        """All that the console has gained."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def close(self):
        self.driver.quit()
