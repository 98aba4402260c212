"""Learns a game from nothing. `boardeval selfplay` plays on half the cores, and PyTorch learns on the others.

Now and then `boardeval match` sets the network against the best so far. It stops after --seconds or --steps, or
once the later half of the run has brought no gain. Needs torch, onnx and matplotlib.
"""

import argparse
import json
import math
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import commands
from learner import BATCH, Learner
from sizes import Sizes, sizes_of

PEAK_LEARNING_RATE = 4e-3
MOST_USES_OF_A_ROW = 4  # on average; past that the learner waits for games
SECONDS_BETWEEN_EXPORTS = 3
SHARD_GAMES = 32
OPENING_MOVES = 6  # at most; random ones show the learner what follows a mistake
MATCH_GAMES = 1000
FIRST_CHECKPOINT_STEPS = 150
CHECKPOINT_GROWTH = 1.5
LEAST_PATIENCE_STEPS = 2000
LEAST_SETBACK_ELO = 2


class Checkpoint(NamedTuple):
    file: str  # in the folder
    seconds: float
    steps: int
    games: int
    elo: float  # with no search, above the untrained network


def read_board(manifest: Path) -> dict[str, Any]:
    """The rest of the manifest, and two keys of the board, are about somebody else's network."""
    try:
        content = json.loads(manifest.read_bytes())
    except (OSError, ValueError) as problem:
        raise SystemExit(f"{manifest} cannot be read: {problem}") from problem
    board = content.get("board") if isinstance(content, dict) else None
    if not isinstance(board, dict):
        raise SystemExit(f'{manifest} describes no game; add "board" to it.')
    return {key: value for key, value in board.items() if key not in ("input", "layout")}


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.start = time.monotonic()
        self.options = options
        self.threads = max(1, len(os.sched_getaffinity(0)) // 2)
        self.model: Path = options.folder / f"{options.manifest.stem}.onnx"
        self.games = 0
        self.loss = math.nan

        board = read_board(options.manifest)
        self.manifest = json.dumps({"format": 1, "board": board}, indent=2)
        sizes = Sizes(*options.sizes) if options.sizes else sizes_of(board)
        self.learner = Learner(sizes, options.blocks, options.channels, self.threads, options.seed)

        (options.folder / "checkpoints").mkdir(parents=True, exist_ok=True)
        self.model.with_suffix(".json").write_text(self.manifest)
        self.learner.export(self.model)
        self.best = Checkpoint(self.keep_copy("checkpoints/000"), seconds=0, steps=0, games=0, elo=0)
        self.history = [self.best]

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def keep_copy(self, name: str) -> str:
        shutil.copyfile(self.model, self.options.folder / f"{name}.onnx")
        (self.options.folder / f"{name}.json").write_text(self.manifest)
        return f"{name}.onnx"

    def learning_rate(self) -> float:
        progress = min(1, max(self.seconds() / self.options.seconds, self.learner.steps / self.options.steps))
        return PEAK_LEARNING_RATE * (0.525 + 0.475 * math.cos(math.pi * progress))

    def learn_until(self, seconds: float, steps: float, shards: Path) -> None:
        """Stops at whichever comes first, and exports the network."""
        learner, losses = self.learner, []
        while self.seconds() < seconds and learner.steps < steps:
            for shard in sorted(shards.glob("*.npz")):
                self.games += learner.window.add(shard)
                shard.unlink()
            if learner.steps * BATCH < MOST_USES_OF_A_ROW * learner.window.added:
                losses.append(learner.step(self.learning_rate()))
            else:
                time.sleep(0.05)
        if losses:
            self.loss = sum(losses) / len(losses)
            learner.export(self.model)

    def judge(self) -> None:
        """Keeps a checkpoint, which becomes the best if it is clearly stronger."""
        folder, seconds = self.options.folder, self.seconds()
        file = self.keep_copy(f"checkpoints/{len(self.history):03}")
        flags = [f"--games={MATCH_GAMES}", "--visits=1", f"--threads={self.threads}"]
        match = commands.report_of("match", folder / file, folder / self.best.file, *flags)
        now = Checkpoint(file, seconds, self.learner.steps, self.games, self.best.elo + match["elo"])
        if match["elo_interval"][0] > 0:
            self.best = now
            self.keep_copy("best")

        self.history.append(now)
        (folder / "history.json").write_text(json.dumps([each._asdict() for each in self.history], indent=2))
        mark = "best" if self.best is now else ""
        version = match["model_versions"][0]
        print(
            f"{seconds:7.0f} {now.steps:7} {self.games:8} {self.loss:6.3f}  {version} {now.elo:+6.0f}  {mark}",
            flush=True,
        )

    def is_finished(self) -> bool:
        stalled_at = 2 * self.best.steps + LEAST_PATIENCE_STEPS
        latest = self.history[-1]
        return bool(latest.steps >= min(stalled_at, self.options.steps) or latest.seconds >= self.options.seconds)

    def learn(self, actors: "subprocess.Popen[str]", shards: Path) -> None:
        print("seconds   steps    games   loss  version             Elo", flush=True)
        while not self.is_finished():
            due = min(self.options.steps, max(FIRST_CHECKPOINT_STEPS, CHECKPOINT_GROWTH * self.learner.steps))
            while self.learner.steps < due and self.seconds() < self.options.seconds:
                if actors.poll() is not None:
                    raise SystemExit("boardeval selfplay has stopped.")
                self.learn_until(min(self.options.seconds, self.seconds() + SECONDS_BETWEEN_EXPORTS), due, shards)
            self.judge()

    def play_and_learn(self) -> None:
        flags = [
            "--games=1000000000",
            "--method=gumbel",
            "--all-symmetries",
            f"--visits={self.options.visits}",
            f"--opening-moves={OPENING_MOVES}",
            f"--shard-games={SHARD_GAMES}",
            f"--threads={self.threads}",
            f"--seed={self.options.seed}",
        ]
        with (
            tempfile.TemporaryDirectory() as shards,
            commands.running("selfplay", self.model, "--out", shards, *flags) as actors,
        ):
            self.learn(actors, Path(shards))

        # A run that stalls ends at a high learning rate, so its last steps can undo some of what it had learnt.
        if self.history[-1].elo < self.best.elo - LEAST_SETBACK_ELO:
            shutil.copyfile(self.options.folder / self.best.file, self.model)
            print(f"The last checkpoint is weaker, so {self.best.file} takes its place.")


def plot(history: list[Checkpoint], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([each.seconds for each in history], [each.elo for each in history], marker=".")
    axes.set(title=f"{title}, with no search", xlabel="seconds", ylabel="Elo above the untrained network")
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the network, its checkpoints and strength.png")
    parser.add_argument("--manifest", type=Path, default=Path(__file__).with_name("tictactoe.json"))
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--steps", type=int, default=math.inf, help="of training; by default, any number")
    parser.add_argument("--visits", type=int, default=64, help="for each move of self-play")
    parser.add_argument("--blocks", type=int, default=3, help="of the residual tower")
    parser.add_argument("--channels", type=int, default=32)
    parser.add_argument("--sizes", type=int, nargs=4, metavar=("PLANES", "HEIGHT", "WIDTH", "ACTIONS"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that selfplay is ended too

    run = Run(options)
    try:
        run.play_and_learn()
    except KeyboardInterrupt:
        print("Interrupted.")
    plot(run.history, options.manifest.stem, options.folder / "strength.png")
    print(f"The network is {run.model}, and the plot {options.folder / 'strength.png'}.")


if __name__ == "__main__":
    main()
