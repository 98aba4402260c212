"""As much of alpha-zero-general's game as the walk-through calls."""

import numpy as np

DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


class OthelloGame:
    def __init__(self, side):
        self.side = side

    def getInitBoard(self):
        return np.pad([[-1, 1], [1, -1]], self.side // 2 - 1)

    def getValidMoves(self, board, player):
        """A 1 for each legal cell, and the pass last."""
        framed = np.pad(board * player, 1)

        def flips(cell, direction):
            cell, count = cell + direction, 0
            while framed[tuple(cell)] == -1:
                cell, count = cell + direction, count + 1
            return count > 0 and framed[tuple(cell)] == 1

        legal = [
            board[cell] == 0 and any(flips(np.add(cell, 1), direction) for direction in DIRECTIONS)
            for cell in np.ndindex(board.shape)
        ]
        return np.array([*legal, not any(legal)], dtype=int)
