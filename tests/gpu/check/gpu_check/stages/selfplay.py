"""The rate of `boardeval selfplay` in mid-run, and the share of the time that it keeps a batch on the GPU."""

import json
import shutil
import subprocess
import time
from pathlib import Path

from gpu_check.kit import CheckError, Kit, Network, describe_exit
from gpu_check.report import Json
from gpu_check.runner import Reporter

# Of --seconds.
PLAYING_SHARE = 12
VISITS = 200
# More than can end in the time, so that the last few games, which cannot fill a batch, are no part of it.
GAMES = 1_000_000
STAND_IN_GAMES = 4

HISTORY = [{"cells": side, "ago": ago} for ago in range(8) for side in ("mover", "opponent")]
# By a tower's planes, rows and columns.
BOARDS: dict[tuple[int, ...], Json] = {
    (3, 6, 7): {"rules": "drop", "in_a_row": 4, "planes": ["mover", "opponent", {"to_move": [1, 0]}]},
    (17, 9, 9): {"rules": "go", "planes": [*HISTORY, {"to_move": [1, 0]}]},
}


def copy_with_board(kit: Kit, network: Network, position: list[int]) -> Path:
    """Into a folder of its own, so that the other stages never see the manifest."""
    folder = kit.scratch / f"{network.name}-selfplay"
    folder.mkdir()
    path = Path(shutil.copy(kit.network_file(network.name), folder))
    if network.seeded_tensors:
        shutil.copy(kit.scratch / f"{network.name}.weights", folder)
    board = BOARDS[tuple(position)] | {"rows": position[1], "columns": position[2]}
    path.with_suffix(".json").write_text(json.dumps({"format": 1, "board": board}))
    return path


def play(kit: Kit, path: Path, mode: str, seconds: float) -> Json:
    """A named backend never falls back, so the evaluations are the GPU's."""
    flags = [f"--games={GAMES}", f"--visits={VISITS}", f"--out={path.parent / mode}", "--cache-mb=0", "--json"]
    flags += ["--backend=cuda", "--precision=fp16", f"--experimental-kernels={mode}"]
    if kit.is_stand_in:
        flags.append(f"--parallel-games={STAND_IN_GAMES}")
    command = [str(kit.programs / "boardeval"), "selfplay", str(path), *flags]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=kit.environment(), stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stderr
        said = ""
        for line in process.stderr:
            said += line
            if f"playing {GAMES} games" in line:
                time.sleep(seconds)
                process.terminate()
                break
        summary, said_later = process.communicate()
    if process.returncode != 0:
        raise CheckError(describe_exit(process.returncode, said + said_later))
    result: Json = json.loads(summary)
    return result


def measure(kit: Kit, reporter: Reporter, name: str, path: Path, mode: str) -> None:
    what = f"{name} playing itself, with experimental kernels {mode}"
    with reporter.attempt(what):
        # On a slow device, no batch may end within the first turn.
        seconds = kit.options.seconds * PLAYING_SHARE
        summary = play(kit, path, mode, seconds)
        while summary["evaluations"] == 0:
            seconds *= 2
            summary = play(kit, path, mode, seconds)

        rate = summary["evaluations"] / summary["seconds"]
        batch = summary["evaluations"] / summary["batches"]
        busy = summary["busy_seconds"] / summary["seconds"]
        figures = {"evaluations_per_second": rate, "mean_batch": batch, "worker_busy_share": busy}
        reporter.measured(network=name, experimental_kernels=mode, **figures)
        reporter.expect(True, f"{what}: {rate:,.0f} evaluations a second; batches of {batch:.0f}; busy {busy:.0%}")


def run(kit: Kit, reporter: Reporter) -> None:
    for network in kit.networks:
        if not network.tower or tuple(network.tower["position"]) not in BOARDS:
            continue
        path = copy_with_board(kit, network, network.tower["position"])
        for mode in ["off", "auto"] if kit.takes_experiments else ["off"]:
            measure(kit, reporter, network.name, path, mode)
