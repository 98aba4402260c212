"""A pytest plugin under which a skipped GPU test fails. scripts/test loads it where there is an nvcc."""

import pytest

ADVICE = "Install what it lacks and build afresh, or set ALLOW_GPU_SKIPS=1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_gpu_test = "gpu" in item.fixturenames or item.path.name.startswith("test_gpu")
    if not report.skipped or not is_gpu_test:
        return report
    reason = report.longrepr[-1]
    if "../shared" not in reason:  # those files are not the project's, and no checkout needs them
        report.outcome = "failed"
        report.longrepr = f"There is an nvcc, so this GPU test must run. {reason}. {ADVICE}."
    return report
