"""Networks with boards, and the games' rules written again, as baselines."""

import json
import math
import shutil

import harness
import networks
import numpy as np
import pytest

EXAMPLES = harness.ROOT / "examples/manifests"
BUILTIN = harness.ROOT / "model/load/builtin/connect4.onnx"
CONNECT_FOUR = {"rows": 6, "columns": 7, "rules": "drop", "in_a_row": 4, "planes": ["mover", "opponent"]}
TIC_TAC_TOE = {"rows": 3, "columns": 3, "rules": "place", "in_a_row": 3, "planes": ["mover", "opponent"]}
REVERSI = json.loads((EXAMPLES / "reversi-single-plane.json").read_text())["board"]
DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


def shared(name):
    path = harness.ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def published(name, folder):
    """A published network beside its example manifest."""
    shutil.copy(EXAMPLES / f"{name}.json", folder)
    return folder / shutil.copyfile(shared(f"nets/{name}.onnx"), folder / f"{name}.onnx")


def network(shape, actions, dtype=np.float32, values=1, mask=False):
    """Linear heads with no symmetry, and the input itself as the output "seen"."""
    net = networks.Network()
    planes = net.apply("Cast", net.input("planes", ["batch", *shape], dtype), to=1)
    flat, size = net.apply("Flatten", planes), math.prod(shape)
    if actions:
        logits = net.linear(flat, size, actions)
        if mask:
            logits = net.apply("Add", logits, net.linear(net.input("mask", ["batch", actions]), actions, actions))
        net.output("policy", logits)
        net.output("seen", net.apply("Mul", planes, 1.0))
    net.output("value", net.apply("Tanh", net.linear(flat, size, values)))
    return net


def model(path, board, shape, actions, **options):
    return harness.write_manifest(network(shape, actions, **options).save(path), board=board)


def chess_model(path):
    """lc0's shapes and names, with few weights."""
    net = networks.Network()
    planes = net.input("/input/planes", ["batch", 112, 8, 8])
    features = net.apply("Flatten", net.apply("Conv", planes, net.weights(1, 112, 1, 1)))
    net.output("/output/policy", net.linear(features, 64, 1858))
    net.output("/output/wdl", net.apply("Softmax", net.linear(features, 64, 3)))
    net.output("seen", net.apply("Mul", planes, 1.0))
    return net.save(path)


class Game:
    """Cells hold 1 for "X", -1 for "O" and 0. `boards` has every board so far, oldest first."""

    def __init__(self, board):
        self.rules, self.in_a_row = board["rules"], board.get("in_a_row")
        cells = np.zeros((board["rows"], board["columns"]), int)
        if self.rules == "reversi":
            row, column = board["rows"] // 2, board["columns"] // 2
            cells[row - 1 : row + 1, column - 1 : column + 1] = [[-1, 1], [1, -1]]
        self.boards, self.moves, self.mover, self.has_line = [cells], [], 1, False

    def ago(self, moves):
        return self.boards[-1 - moves] if moves < len(self.boards) else 0 * self.boards[0]

    def rows(self, ago=0):
        return ["".join(".XO"[cell] for cell in row) for row in self.ago(ago)]

    def fields(self, history=0):
        earlier = [self.rows(ago) for ago in range(1, min(history + 1, len(self.boards)))]
        return {"board": self.rows(), "to_move": ".XO"[self.mover], "history": earlier}

    def run(self, row, column, step, piece):
        """The cells of `piece` that follow a cell, and what stands after them."""
        cells, found = self.boards[-1], []
        while 0 <= (row := row + step[0]) < len(cells) and 0 <= (column := column + step[1]) < len(cells[0]):
            if cells[row, column] != piece:
                return found, cells[row, column]
            found.append((row, column))
        return found, 0

    def flips(self, row, column, player):
        runs = (self.run(row, column, step, -player) for step in DIRECTIONS)
        return [cell for found, beyond in runs if beyond == player for cell in found]

    def placements(self, player):
        cells = self.boards[-1]
        empty = np.flatnonzero(cells[0] == 0 if self.rules == "drop" else cells == 0).tolist()
        return [a for a in empty if self.rules != "reversi" or self.flips(*divmod(a, len(cells[0])), player)]

    def terminal(self):
        if self.has_line:
            return "loss"
        if self.placements(1) or self.placements(-1):
            return None
        lead = self.mover * self.boards[-1].sum() if self.rules == "reversi" else 0
        return ["draw", "win", "loss"][np.sign(lead)]

    def legal(self):
        return [] if self.terminal() else self.placements(self.mover) or [self.boards[0].size]

    def play(self, action):
        cells = self.boards[-1].copy()
        if action < cells.size:
            row, column = divmod(action, len(cells[0]))
            row = np.flatnonzero(cells[:, column] == 0)[-1] if self.rules == "drop" else row
            for cell in [(row, column), *(self.flips(row, column, self.mover) if self.rules == "reversi" else [])]:
                cells[cell] = self.mover
            runs = [len(self.run(row, column, step, self.mover)[0]) for step in DIRECTIONS]
            self.has_line = any(1 + runs[i] + runs[7 - i] >= (self.in_a_row or math.inf) for i in range(4))
        self.boards.append(cells)
        self.moves = [*self.moves, action]
        self.mover = -self.mover
        return self


def random_games(board, count, longest=math.inf):
    """Yields one Game again and again, at each position of each game."""
    random = np.random.default_rng(3)
    for _ in range(count):
        yield (game := Game(board))
        while len(game.moves) < longest and (legal := game.legal()):
            yield game.play(int(random.choice(legal)))


def library(name):
    return harness.BINARY.parent / f"{name}.so"
