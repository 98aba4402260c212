"""The tower kernels: their suite, the faults that it must catch, and their machine code."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from stand_in import kernels

pytestmark = pytest.mark.release_only

BUILD = harness.BINARY.parent
SOURCES = harness.ROOT / "kernels/cuda"
TILES = re.findall(r"X\(Y, (tower_\w+),", (SOURCES / "tower_params.h").read_text())

BARRIER = "__syncthreads();"
WRONG_ANSWER = r"is \S+, not \S+|flagged wrongly"


def dropped_barrier(file, before):
    """The first barrier after that text."""
    return file, rf"({re.escape(before)}\s*){re.escape(BARRIER)}", rf"\1if (!FAULT) {BARRIER}", WRONG_ANSWER


def changed(file, right, wrong, complaint=WRONG_ANSWER):
    return file, re.escape(right), wrong, complaint


# A file, a pattern in it, what replaces that, and what the suite must then say.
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


def write_faulty_sources(folder):
    """Every fault is written in, and PLANTED_FAULT picks one at run time, so one build serves for all."""
    texts = {path.name: path.read_text() for path in SOURCES.glob("tower*.cu*")}
    for number, (name, (file, pattern, replacement, _)) in enumerate(FAULTS.items()):
        texts[file], count = re.subn(pattern, replacement.replace("FAULT", f"(planted == {number})"), texts[file])
        assert count == 1, f"{name} no longer fits the source"
    texts["tower.cu"] = 'static const int planted = atoi(getenv("PLANTED_FAULT"));\n' + texts["tower.cu"]
    folder.mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def faulty_driver(tmp_path_factory):
    """The folder of a stand-in that differs from the build's only in the tower's source."""
    if not harness.has_stand_in():
        pytest.skip("the GPU backends were not built, since there is no nvcc")
    folder = tmp_path_factory.mktemp("faulty")
    write_faulty_sources(folder / "kernels/cuda")

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(e["file"]).name: shlex.split(e["command"]) for e in entries if "stand_in_cuda.dir" in e["command"]}
    tower = commands.pop("tower.cu")
    compiler, *flags = tower[: tower.index("-o")]
    objects = [command[command.index("-o") + 1] for command in commands.values()]
    source = ["-O1", "-w", folder / "kernels/cuda/tower.cu", "-x", "none"]
    library = ["-shared", "-Wl,-Bsymbolic", "-o", folder / "libcuda.so.1"]
    subprocess.run([compiler, f"-I{folder}", *flags, *source, *objects, *library], cwd=BUILD, check=True)
    return str(folder)


def test_the_faulty_build_passes_with_no_fault_picked(gpu, faulty_driver):
    done = run_suite(gpu, LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT="-1", ONLY_TILE=TILES[0])
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_the_suite(gpu, faulty_driver, name):
    fault = str(list(FAULTS).index(name))
    done = run_suite(gpu, LD_LIBRARY_PATH=faulty_driver, PLANTED_FAULT=fault, ONLY_TILE=TILES[0])
    assert done.returncode == 1 and re.search(FAULTS[name][-1], done.stderr), done.stderr


def cuobjdump(*arguments):
    (tool,) = Path(sys.prefix).glob("lib/*/site-packages/nvidia/*/bin/cuobjdump")
    command = [tool, *arguments, BUILD / "tower.fatbin"]
    return subprocess.check_output(command, text=True, env=os.environ | {"NVDISASM_PATH": str(tool.parent)})


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_machine_code_has_the_intended_instructions_and_no_spills(gpu, architecture):
    functions = cuobjdump("--dump-sass", "-arch", architecture).split("Function : ")[1:]
    assert sorted(code.split()[0] for code in functions) == sorted(TILES)
    for code in functions:
        assert "HMMA.16816.F32" in code and "LDSM.16.M88.4" in code and "LDGSTS.E.BYPASS.128" in code
        assert not re.search(r"\b(STL|LDL)\b", code)


def test_no_architecture_has_anything_on_the_stack(gpu):
    stacks = re.findall(r"Function tower_\w+:\s+REG:\d+ STACK:(\d+)", cuobjdump("--dump-resource-usage"))
    assert len(stacks) >= len(TILES) and set(stacks) == {"0"}
