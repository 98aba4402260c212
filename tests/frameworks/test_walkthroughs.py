"""The walk-throughs that need PyTorch. PyTorch itself, and a solver here, judge what they end with."""

import functools
import json
import os
import re
import shutil

import boardeval
import numpy as np
import pytest
from walkthrough import Reader

SAVE_A_CHECKPOINT = """
import torch
from othello.OthelloGame import OthelloGame
from othello.pytorch.NNet import NNetWrapper

torch.manual_seed(0)
network = NNetWrapper(OthelloGame(8))
with torch.no_grad():
    for _ in range(30):  # with statistics of real boards, the answers depend on the board
        network.nnet(torch.randint(-1, 2, (8, 8, 8)).float())
network.save_checkpoint("pretrained_models/othello/pytorch", "8x8_100checkpoints_best.pth.tar")
"""
PREDICT_AFTER_F5 = """
from export import game, network
board = game.getInitBoard()
board[4, 4:6] = 1
policy, value = network.predict(-board)
print([policy.tolist(), value.item()])
"""


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path, os.environ["BOARDEVAL_BINARY"]) as reader:
        yield reader


def client_of(reader):
    return boardeval.Client(f"http://127.0.0.1:{reader.ports['8080']}")


def test_from_pytorch_to_a_served_model(root, reader):
    source = os.environ.get("ALPHA_ZERO_GENERAL", root / "tests/frameworks/alpha_zero_stand_in")
    left_out = shutil.ignore_patterns(".git", "pretrained_models")
    shutil.copytree(source, reader.folder, dirs_exist_ok=True, ignore=left_out)
    (reader.folder / "pretrained_models/othello/pytorch").mkdir(parents=True)
    reader.run(f"python <<'END'{SAVE_A_CHECKPOINT}END")

    reader.follow("pytorch.md")
    print(*reader.outputs.values())
    assert json.loads(reader.output_of("/search"))["move"] in ("c3", "c4", "c5", "c6", "c7")
    served, computed = (re.findall(r"-?\d\.\d+", line) for line in reader.output_of("compare.py").splitlines())
    assert len(served) == 5 and np.allclose(np.double(served), np.double(computed), atol=1e-4)

    # The manifest must show the network a board as its own code does.
    policy, value = json.loads(reader.run(f"python <<'END'{PREDICT_AFTER_F5}END"))
    replies = [3 * 8 + 5, 5 * 8 + 3, 5 * 8 + 5]  # f4, d6 and f6
    result = client_of(reader).evaluate(moves="f5")
    assert np.allclose(result.policy[replies], np.take(policy, replies) / np.take(policy, replies).sum(), atol=1e-4)
    assert result.value == pytest.approx(value, abs=1e-4) and "guessed" not in reader.output_of("/search")


def dominoes(covered, is_upright):
    """By action, the bits of the cells that it covers."""
    step, cells = (5, range(20)) if is_upright else (1, [cell for cell in range(25) if cell % 5 < 4])
    every = {cell: 1 << cell | 1 << (cell + step) for cell in cells}
    return {cell: domino for cell, domino in every.items() if not domino & covered}


@functools.cache
def mover_wins(covered, is_upright):
    return any(not mover_wins(covered | domino, not is_upright) for domino in dominoes(covered, is_upright).values())


def test_training_a_game_of_your_own(root, reader):
    for name in ("examples", "games"):
        (reader.folder / name).symlink_to(root / name)
    reader.follow("own-game.md")
    print(*reader.outputs.values())
    assert json.loads(reader.output_of("boardeval match"))["elo_interval"][0] > 200
    assert not mover_wins(0, True) and json.loads(reader.output_of("/search"))["value"] < 0

    # As the second player, it keeps the win after every first move.
    client = client_of(reader)
    for action, first in dominoes(0, True).items():
        result = client.search(moves=[action], visits=2000)
        answers = dominoes(first, False)
        assert {candidate.action for candidate in result.candidates} == answers.keys()
        assert not mover_wins(first | answers[result.action], True), action
