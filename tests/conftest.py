import signal

import pytest

# A shell starts background jobs with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="fail, instead of skipping, a test whose outside program or header is missing",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Such a test gives a reason that starts with "needs"."""
    report = (yield).get_result()
    if report.skipped and item.config.getoption("--require-tools"):
        if "Skipped: needs " in str(report.longrepr):
            report.outcome = "failed"
