"""Runs `selfplay`, and reads its shards."""

import contextlib
import json
import subprocess

import harness
import numpy as np


def read(folder):
    return [dict(np.load(path, allow_pickle=False)) for path in sorted(folder.glob("*.npz"))]


def moves_of(shard, game):
    return shard["moves"][game, : shard["length"][game]].tolist()


def games_in(folder):
    return [moves_of(shard, game) for shard in read(folder) for game in range(len(shard["length"]))]


def versions_in(folder):
    return {str(version) for shard in read(folder) for version in shard["model_version"]}


def play(model, folder, *flags, **variables):
    """The summary."""
    done = harness.run("selfplay", model, "--out", folder, "--json", *flags, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextlib.contextmanager
def endless(model, folder, *flags):
    """A run to signal. `log()` gives what it has said."""
    log_path = folder.with_suffix(".log")
    command = [harness.BINARY, "selfplay", model, "--out", folder, "--json", "--games", 10**9, *flags]
    with (
        log_path.open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=log, env=harness.environment()) as run,
    ):
        run.log = log_path.read_text
        try:
            yield run
        finally:
            run.kill()
