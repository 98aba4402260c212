"""The inline PTX, and the host's models of it."""

import subprocess

import harness
import pytest

pytestmark = pytest.mark.release_only


def test_the_models_agree_with_the_layouts_of_cutlass(gpu):
    done = subprocess.run(harness.BINARY.parent / "ptx_layout_tests", capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith(" values agree\n"), done.stderr


def test_all_inline_ptx_is_in_one_header():
    sources = (harness.ROOT / "kernels/cuda").glob("*.cu*")
    assert [path.name for path in sources if "asm" in path.read_text()] == ["ptx.cuh"]
