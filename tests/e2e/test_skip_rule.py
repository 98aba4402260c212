"""Where there is an nvcc, scripts/test lets no GPU test be skipped."""

import re
import subprocess
import sys

import harness
import pytest

pytestmark = pytest.mark.release_only

SAMPLE = """
import pytest

@pytest.fixture
def gpu():
    pytest.skip("no headers")

def test_by_fixture(gpu):
    pass

def test_other():
    pytest.skip("no browser")
"""
GPU_SAMPLE = """
import pytest

def test_by_file():
    pytest.skip("no stub")

def test_published():
    pytest.skip("../shared/nets is absent")
"""


def test_only_skipped_gpu_tests_fail(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    (tmp_path / "test_gpu_sample.py").write_text(GPU_SAMPLE)
    command = [sys.executable, "-m", "pytest", "-v", "-p", "gpu_skips"]
    variables = harness.environment(PYTHONPATH=str(harness.ROOT / "tests/helpers"))
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    outcomes = dict(re.findall(r"::test_(\w+) (SKIPPED|FAILED|ERROR)", done.stdout))
    assert outcomes == {"by_fixture": "ERROR", "by_file": "FAILED", "other": "SKIPPED", "published": "SKIPPED"}
    assert done.returncode == 1 and "no headers. Install" in done.stdout
