"""A pytest plugin for CI, where a test that lacks a program or a download must not pass unseen."""

import os

import pytest

# No install can change what the processor is.
HARDWARE = "torch lacks oneDNN", "needs an x86 processor"
REAL_CORPORA = "needs real corpora"


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        has_no_corpora = reason == REAL_CORPORA and "SEQMILL_TEST_DATA" not in os.environ
        if reason not in HARDWARE and not has_no_corpora:
            report.outcome, report.longrepr = "failed", f"CI allows no such skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
