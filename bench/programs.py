"""The programs that CMake builds, and the `boardeval` commands that need no server."""

import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


class Speed(NamedTuple):
    positions_per_second: float
    median_seconds: float


def output_of(program: str, *arguments: object) -> str:
    command = [str(BUILD / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr.strip()}")
    return done.stdout


def inspect(model: Path) -> Any:
    return json.loads(output_of("boardeval", "inspect", model, "--backend=cpu", "--json"))


def bench(model: Path, batch: int, threads: int, seconds: float, precision: str = "auto") -> Speed:
    flags = [f"--batch={batch}", f"--threads={threads}", f"--seconds={seconds}", "--backend=cpu", "--json"]
    row = json.loads(output_of("boardeval", "bench", model, f"--precision={precision}", *flags))[0]
    return Speed(row["positions_per_second"], row["median_ms"] / 1e3)


def bench_rate(model: Path, batch: int, threads: int, seconds: float, precision: str = "auto") -> float:
    return bench(model, batch, threads, seconds, precision).positions_per_second
