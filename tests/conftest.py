"""Under INGOT_TEST_REQUIRE_GPU=1 a skipped test fails, unless its reason starts with "optional:".

tests/main.cpp applies the same rule to the C++ tests.
"""

import os

import pytest

# The tests of 16 bits need them on any CPU, however slow.
os.environ.setdefault("INGOT_CPU_EMULATE_HALF", "1")


def fail_if_skipped(report):
    if report.skipped and os.environ.get("INGOT_TEST_REQUIRE_GPU", "") not in ("", "0"):
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else None
        if reason is not None and not reason.startswith("optional:"):
            report.outcome = "failed"
            report.longrepr = f"INGOT_TEST_REQUIRE_GPU forbids this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
