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


def pytest_terminal_summary(terminalreporter):
    """Name each test that did not run, which pytest's own summary folds into a count."""
    by_reason = {}
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        by_reason.setdefault(reason, []).append(report.nodeid)
    for reason, names in sorted(by_reason.items()):
        terminalreporter.write_line(f"SKIPPED: {reason}", yellow=True)
        for name in sorted(names):
            terminalreporter.write_line(f"    {name}")
