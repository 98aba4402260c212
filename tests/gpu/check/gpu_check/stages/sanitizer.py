"""compute-sanitizer's four tools, on every tile, the experimental kernels, and small networks that reach the rest."""

import json
import os
import re
import shutil
from pathlib import Path

from gpu_check.answers import TOLERANCES, Case
from gpu_check.kit import CheckError, Kit, describe_exit
from gpu_check.runner import Reporter
from gpu_check.stages.experiments import SUITES

TOOLS = ("memcheck", "initcheck", "synccheck", "racecheck")
NETWORKS = ("small", "attention", "operators")
CLEAN_SUMMARY = re.compile(r"^=+ (ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards)", re.MULTILINE)
PROGRAM_RAN = re.compile(r'passed, 0 failed|"backend": ?"cuda"')
FLAGS = [
    *("--error-exitcode", "3"),
    *("--target-processes", "all"),  # each kernel test is a process
    *("--report-api-errors", "no"),  # our programs check each call themselves, and expect some to fail
    *("--show-backtrace", "device"),
    *("--print-limit", "5"),
]
REFUSAL = "Device not supported"


def find_sanitizer() -> str | None:
    """It may stand in a toolkit that is not on the PATH."""
    folders = [os.getenv("PATH", "")]
    if nvcc := shutil.which("nvcc"):
        folders.append(str(Path(nvcc).resolve().parent))
    folders.append(os.path.join(os.getenv("CUDA_HOME", "/usr/local/cuda"), "bin"))
    return shutil.which("compute-sanitizer", path=":".join(folders))


def sanitize(kit: Kit, reporter: Reporter, sanitizer: str, tool: str, name: str, command: list[object]) -> None:
    what = f"{tool} on {name}"
    with reporter.attempt(what):
        done = kit.run(sanitizer, "--tool", tool, *FLAGS, *command)
        if REFUSAL in done.stdout + done.stderr:
            reporter.skip("sanitizer", what, "compute-sanitizer does not support this device")
            return
        if done.returncode != 0 or not CLEAN_SUMMARY.search(done.stdout):
            findings = [line for line in done.stdout.splitlines() if line.startswith("=====")]
            raise CheckError("\n".join([*findings[:25], describe_exit(done.returncode, done.stderr)]))
        reporter.expect(bool(PROGRAM_RAN.search(done.stdout)), what, "the program under it never ran")


def list_commands(kit: Kit) -> dict[str, list[object]]:
    # The argument names the long suite, to leave it out.
    commands: dict[str, list[object]] = {"every tile": [kit.programs / "gpu_kernel_tests", "gpu_conv"]}
    for name in NETWORKS:
        request = kit.scratch / f"{name}-request.json"
        request.write_text(json.dumps(Case(kit, name).request_with_outputs([0, 1, 2])))
        for precision in TOLERANCES:
            flags = ["--backend=cuda", f"--precision={precision}", "--max-batch=4", "--threads=1"]
            command = [kit.programs / "boardeval", "eval", kit.network_file(name), request, *flags]
            commands[f"{name} in {precision}"] = list(command)
    if kit.takes_experiments:
        commands |= {program: [kit.programs / program, long_suite] for program, long_suite in SUITES.items()}
    return commands


def run(kit: Kit, reporter: Reporter) -> None:
    sanitizer = None if kit.is_stand_in else find_sanitizer()
    if not sanitizer:
        reporter.skip("sanitizer", "looking for bad accesses and races", "there is no compute-sanitizer for this GPU")
        return
    commands = list_commands(kit)
    tasks = [(kit, reporter, sanitizer, tool, name, command) for tool in TOOLS for name, command in commands.items()]
    kit.run_side_by_side(sanitize, tasks)
