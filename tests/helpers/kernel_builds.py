"""For the tests of the experimental kernels: their machine code, and stand-ins with faults planted in them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import harness
import pytest

BUILD = harness.BINARY.parent
SOURCES = harness.ROOT / "kernels/cuda"

BARRIER = "__syncthreads();"
WRONG_ANSWER = r"is \S+, not \S+|flagged wrongly"


# A fault is a file, a pattern in it, what replaces that, and what the suite must then say.
def dropped_barrier(file, before):
    """The first barrier after that text."""
    return file, rf"({re.escape(before)}\s*){re.escape(BARRIER)}", rf"\1if (!FAULT) {BARRIER}", WRONG_ANSWER


def changed(file, right, wrong, complaint=WRONG_ANSWER):
    return file, re.escape(right), wrong, complaint


def write_faulty_sources(folder, modules, faults):
    """Every fault is written in, and PLANTED_FAULT picks one at run time, so one build serves for all."""
    texts = {path.name: path.read_text() for module in modules for path in SOURCES.glob(f"{module}*.cu*")}
    for number, (name, (file, pattern, replacement, _)) in enumerate(faults.items()):
        texts[file], count = re.subn(pattern, replacement.replace("FAULT", f"(planted == {number})"), texts[file])
        assert count == 1, f"{name} no longer fits the source"
    for module in modules:
        texts[f"{module}.cu"] = 'static const int planted = atoi(getenv("PLANTED_FAULT"));\n' + texts[f"{module}.cu"]
    folder.mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


def build_faulty_driver(folder, modules, faults):
    """Makes a stand-in there that differs from the build's only in those modules' source."""
    if not harness.has_stand_in():
        pytest.skip("the GPU backends were not built, since there is no nvcc")
    write_faulty_sources(folder / "kernels/cuda", modules, faults)

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(e["file"]).name: shlex.split(e["command"]) for e in entries if "stand_in_cuda.dir" in e["command"]}
    replaced = [commands.pop(f"{module}.cu") for module in modules]
    compiler, *flags = replaced[0][: replaced[0].index("-o")]
    objects = [command[command.index("-o") + 1] for command in commands.values()]
    sources = ["-O1", "-w", "-x", "c++", *(folder / f"kernels/cuda/{module}.cu" for module in modules), "-x", "none"]
    library = ["-shared", "-Wl,-Bsymbolic", "-o", folder / "libcuda.so.1"]
    subprocess.run([compiler, f"-I{folder}", *flags, *sources, *objects, *library], cwd=BUILD, check=True)
    return str(folder)


def cuobjdump(module, *arguments):
    (tool,) = Path(sys.prefix).glob("lib/*/site-packages/nvidia/*/bin/cuobjdump")
    command = [tool, *arguments, BUILD / f"{module}.fatbin"]
    return subprocess.check_output(command, text=True, env=os.environ | {"NVDISASM_PATH": str(tool.parent)})
