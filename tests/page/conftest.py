"""`make test-page`: the page in Chromium, against the real agent."""

import pytest
from browser import Browser
from e2e.conftest import agent, make_node, node, scratch  # noqa: F401


@pytest.fixture(scope="session")
def browser():
    started = Browser()
    yield started
    started.close()


@pytest.fixture
def page(browser, make_node):  # noqa: F811
    """Whatever the test does, the console must stay clean. It closes before the nodes do."""
    browser.emulate()
    browser.complaints()
    yield browser
    complaints = browser.complaints()
    browser.driver.get("about:blank")
    assert not complaints
