"""Checks and measures boardeval on this machine's GPU, in under fifteen minutes.

It needs only Python's standard library, and what pack.py put beside it. It exits with 1 if a check
fails, or if one is skipped and not waived. Speeds are only reported.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_check.kit import Kit, read_networks
from gpu_check.report import WAIVERS, Report
from gpu_check.runner import Stage, run_stage
from gpu_check.stages import (
    agreement,
    doctor,
    experiments,
    fault,
    kernels,
    load,
    peak,
    sanitizer,
    selfplay,
    speed,
    tower,
    tuning,
)

FOLDER = Path(__file__).resolve().parent

# The seconds add up to 895. What one stage leaves goes to the next. The first is generous,
# since nothing runs without it, and a cold disk can take long over NVIDIA's libraries.
DOCTOR = Stage("doctor", 50, doctor.run)
LATER_STAGES = [
    Stage("peak", 15, peak.run),
    Stage("kernels", 20, kernels.run),
    Stage("agreement", 105, agreement.run),
    Stage("speed", 160, speed.run, speed.print_tables),
    Stage("load", 70, load.run),
    Stage("selfplay", 50, selfplay.run),
    Stage("experiments", 110, experiments.run),
    Stage("tuning", 130, tuning.run, tuning.print_tables),
    Stage("tower", 15, tower.run, tower.print_tables),
    Stage("sanitizer", 140, sanitizer.run),
    Stage("fault", 30, fault.run),
]
STAGE_NAMES = [stage.name for stage in [DOCTOR, *LATER_STAGES]]


def count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'expected a whole number from 1 up, not "{text}"')
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError(f"expected more than 0 seconds and at most 3600, not {text}")
    return float(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return text.split(",")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", help=f"some of {', '.join(STAGE_NAMES)}; all by default")
    add("--waive", type=names, action="extend", default=[], help=f"may be skipped: {', '.join(WAIVERS)}, or a stage")
    add("--report", type=Path, default=FOLDER / "report.json", help="where the results go")
    add("--networks", type=names, help="only these, with commas")
    add("--batches", type=counts, help="the sizes to time; 1,16,64,256 by default")
    add("--seconds", type=duration, default=0.25, help="scales each measurement; 0.25 by default")
    add("--deadline", type=duration, help="seconds for each stage, in place of its share of the time")
    add("--jobs", type=count, default=min(4, os.cpu_count() or 1), help="processes that may share the GPU")
    options = parser.parse_intermixed_args()

    if options.report.exists() and not options.report.is_file():
        parser.error(f"--report must name a file, and {options.report} is none")
    known_networks = [network.name for network in read_networks(FOLDER)]
    for kind, given, known in [
        ("stage", options.stages, STAGE_NAMES),
        ("waiver", options.waive, sorted({*WAIVERS, *STAGE_NAMES})),
        ("network", options.networks or [], known_networks),
    ]:
        for name in given:
            if name not in known:
                parser.error(f"there is no {kind} {name}; choose from {', '.join(known)}")
    return options


def choose_stages(asked: list[str]) -> list[Stage]:
    wanted = set(asked or STAGE_NAMES)
    if "tuning" in wanted:
        wanted.add("speed")  # its times stand beside those
    if wanted & {"speed", "tower"}:
        wanted.add("peak")  # speeds are given as a share of it
    return [stage for stage in LATER_STAGES if stage.name in wanted]


def run_stages(kit: Kit, report: Report, stages: list[Stage]) -> None:
    deadline = time.monotonic()
    for stage in [DOCTOR, *stages]:
        deadline += stage.seconds
        seconds = kit.options.deadline or max(1, deadline - time.monotonic())
        run_stage(stage, kit, report, seconds)
        if not report.facts.get("gpu_works"):
            return


def main() -> int:
    if not (FOLDER / "programs.tar.xz").exists():
        sys.exit("This folder is incomplete. Make it with scripts/gpu-check --pack.")
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running stage is ended too

    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        try:
            report = Report(options.report, options.waive, STAGE_NAMES, private_folders=[FOLDER, Path(scratch)])
        except OSError as problem:
            sys.exit(f"{options.report} cannot be written: {problem.strerror}. Name another file with --report.")
        kit = Kit(FOLDER, Path(scratch), options, report)
        try:
            run_stages(kit, report, choose_stages(options.stages))
        except KeyboardInterrupt:
            report.add_failure("the check ran to its end", "it was interrupted")
    report.finish()
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
