"""The kernels for attention, norms and the libraries' epilogue: their suites, the faults that those must catch, and
their machine code."""

import re
import subprocess

import harness
import pytest
from kernel_builds import BUILD, SOURCES, build_faulty_driver, changed, cuobjdump, dropped_barrier
from stand_in import kernels

pytestmark = pytest.mark.release_only

KERNELS = {
    module: re.findall(rf"X\((\w+), {module},", (SOURCES / f"{module}_params.h").read_text())
    for module in ("attention", "norm", "epilogue")
}

FAULTS = {
    "no barrier after the fetches": dropped_barrier("attention.cuh", "__pipeline_wait_prior(0);"),
    "no barrier before the next tile": dropped_barrier("attention.cuh", "p.keys - first_key);\n        }"),
    "no barrier before the stores": dropped_barrier("attention.cuh", "mutes, flag);"),
    "no wait for the copies": changed("attention.cuh", "wait_prior(0)", "wait_prior(FAULT)", "copy in flight"),
    "a wrong block of keys": changed("attention.cuh", "key.pairs[2]", "key.pairs[2 - FAULT]"),
    "a wrong block of values": changed("attention.cuh", "value.pairs[1]", "value.pairs[1 + FAULT]"),
    "a wrong weight": changed("attention.cuh", "left[1])", "left[1 + FAULT])"),
    "values not transposed": changed(
        "attention.cuh", "= load_transposed_blocks(", "= (FAULT ? load_fragment : load_transposed_blocks)("
    ),
    "a wrong lane of a row": changed("attention.cuh", "value, 2)", "value, FAULT ? 4 : 2)"),
    "a key past the end": changed("attention.cuh", ">= keys_left", ">= keys_left + FAULT"),
    "sums that are not rescaled": changed("attention.cuh", "j) *= shrinkage", "j) *= FAULT ? 1 : shrinkage"),
    "a hidden first tile": changed("attention.cuh", "largest == -INFINITY", "largest == -INFINITY && !FAULT"),
    "a hidden overflow of attention": changed(
        "attention_tiles.cuh", "!fits_half(value)", "!fits_half(value) && !FAULT"
    ),
    "lanes that share a piece": changed("norm.cu", "kept[i] = piece", "kept[FAULT ? i / 2 : i] = piece"),
    "a norm that is not centred": changed("norm.cu", "if (p.rule.centres)", "if (p.rule.centres && !FAULT)"),
    "a wrong run of the bias": changed("epilogue.cu", "index % p.runs_in_row", "(index + FAULT) % p.runs_in_row"),
    "a hidden overflow of a library": changed("epilogue.cu", "= run_fits_half(run)", "= run_fits_half(run) || FAULT"),
}


def run_suites(gpu, *left_out, **variables):
    environment = harness.environment(**(gpu.variables | variables))
    return subprocess.run([BUILD / "gpu_fused_tests", *left_out], env=environment, capture_output=True, text=True)


def test_the_suites(gpu):
    gpu.set(architecture=86)  # which has the least shared memory
    done = run_suites(gpu)
    assert done.returncode == 0, done.stderr
    assert kernels(gpu.events()) >= {name for names in KERNELS.values() for name in names} > set()


@pytest.fixture(scope="module")
def faulty_driver(tmp_path_factory):
    return build_faulty_driver(tmp_path_factory.mktemp("faulty"), list(KERNELS), FAULTS)


def test_the_faulty_build_passes_with_no_fault_picked(gpu, faulty_driver):
    done = run_suites(gpu, "gpu_attention", LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT="-1")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_the_suites(gpu, faulty_driver, name):
    fault = str(list(FAULTS).index(name))
    done = run_suites(gpu, "gpu_attention", LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT=fault)
    assert done.returncode == 1 and re.search(FAULTS[name][-1], done.stderr), done.stderr


INSTRUCTIONS = {
    "attention_": ["HMMA.16816.F32", "LDSM.16.M88.4", "LDSM.16.MT88.4", "LDGSTS.E.BYPASS.128", "STG.E.128"],
    "norm_runs": ["LDG.E.128", "STG.E.128", "SHFL.BFLY"],
    "epilogue": ["LDG.E.128", "STG.E.128"],
}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("module", KERNELS)
def test_the_machine_code_has_the_intended_instructions_and_no_spills(gpu, module, architecture):
    functions = cuobjdump(module, "--dump-sass", "-arch", architecture).split("Function : ")[1:]
    assert sorted(code.split()[0] for code in functions) == sorted(KERNELS[module])
    for code in functions:
        intended = [name for start, names in INSTRUCTIONS.items() if code.startswith(start) for name in names]
        assert [name for name in intended if name not in code] == []
        assert not re.search(r"\b(STL|LDL)\b", code)


@pytest.mark.parametrize("module", KERNELS)
def test_no_architecture_has_anything_on_the_stack(gpu, module):
    stacks = re.findall(r"Function \w+:\s+REG:\d+ STACK:(\d+)", cuobjdump(module, "--dump-resource-usage"))
    assert len(stacks) >= len(KERNELS[module]) and set(stacks) == {"0"}
