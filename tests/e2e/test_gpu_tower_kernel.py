"""The tower kernels: their suite, the faults that it must catch, and their machine code."""

import re
import subprocess

import harness
import pytest
from kernel_builds import BUILD, SOURCES, build_faulty_driver, changed, cuobjdump, dropped_barrier
from stand_in import kernels

pytestmark = pytest.mark.release_only

TILES = re.findall(r"X\(Y, (tower_\w+),", (SOURCES / "tower_params.h").read_text())

FAULTS = {
    "no barrier in the ring": dropped_barrier("tower_conv.cuh", "__pipeline_wait_prior(0);"),
    "no barrier before writing in place": dropped_barrier("tower_conv.cuh", "if (op.out.start == op.in.start)"),
    "no barrier between ops": dropped_barrier("tower.cuh", "continue;\n        }"),
    "no barrier after the means": dropped_barrier("tower_gates.cuh", "block[op.in], padded);"),
    "no barrier after the squeeze": dropped_barrier("tower_gates.cuh", "squeeze, squeeze_bias);"),
    "a short wait for four stages": changed(
        "tower_conv.cuh", "wait_prior(2)", "wait_prior(2 + FAULT)", "copy in flight"
    ),
    "a short wait for three stages": changed(
        "tower_conv.cuh", "wait_prior(1)", "wait_prior(1 + FAULT)", "copy in flight"
    ),
    "a wrong block of weights": changed("tower_conv.cuh", "weights[j].pairs[1]", "weights[j].pairs[1 + FAULT]"),
    "a wrong sum": changed("tower_conv.cuh", "of[i % 2 * 2 + 1]", "of[FAULT ? i % 2 + 2 : i % 2 * 2 + 1]"),
    "a wrong half of a slice": changed(
        "tower_conv.cuh", "lane_index() / FRAGMENT_SIDE *", "(lane_index() / FRAGMENT_SIDE ^ FAULT) *"
    ),
    "a tap past the edge": changed("tower_conv.cuh", "< (unsigned)board_columns", "< (unsigned)board_columns + FAULT"),
    "zeros that are not written": changed("tower.cuh", "sizeof(uint32_t))", "sizeof(uint32_t) - FAULT)"),
    "zeros in other banks": changed(
        "tower_conv.cuh", "int zeros = first", "int zeros = FAULT ? 0 : first", "in the same banks"
    ),
    "a hidden overflow of a sum": changed("tower_conv.cuh", "if (overflows & 1)", "if (overflows & !FAULT)"),
    "a hidden overflow elsewhere": changed("tower_rows.cuh", "0, run))\n", "0, run) && !FAULT)\n"),
}


def run_suite(gpu, **variables):
    environment = harness.environment(**(gpu.variables | variables))
    return subprocess.run(BUILD / "gpu_tower_tests", env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("architecture", [86, 90], ids=["99 KB", "227 KB"])
def test_the_tower_suite(gpu, architecture):
    gpu.set(architecture=architecture)
    done = run_suite(gpu)
    assert done.returncode == 0, done.stderr
    assert TILES and kernels(gpu.events()) >= set(TILES)


@pytest.fixture(scope="module")
def faulty_driver(tmp_path_factory):
    return build_faulty_driver(tmp_path_factory.mktemp("faulty"), ["tower"], FAULTS)


def test_the_faulty_build_passes_with_no_fault_picked(gpu, faulty_driver):
    done = run_suite(gpu, LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT="-1", ONLY_TILE=TILES[0])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_the_suite(gpu, faulty_driver, name):
    fault = str(list(FAULTS).index(name))
    done = run_suite(gpu, LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT=fault, ONLY_TILE=TILES[0])
    assert done.returncode == 1 and re.search(FAULTS[name][-1], done.stderr), done.stderr


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_machine_code_has_the_intended_instructions_and_no_spills(gpu, architecture):
    functions = cuobjdump("tower", "--dump-sass", "-arch", architecture).split("Function : ")[1:]
    assert sorted(code.split()[0] for code in functions) == sorted(TILES)
    for code in functions:
        assert "HMMA.16816.F32" in code and "LDSM.16.M88.4" in code and "LDGSTS.E.BYPASS.128" in code
        assert not re.search(r"\b(STL|LDL)\b", code)


def test_no_architecture_has_anything_on_the_stack(gpu):
    stacks = re.findall(r"Function tower_\w+:\s+REG:\d+ STACK:(\d+)", cuobjdump("tower", "--dump-resource-usage"))
    assert len(stacks) >= len(TILES) and set(stacks) == {"0"}
