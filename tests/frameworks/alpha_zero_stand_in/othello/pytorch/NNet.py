"""A small network behind alpha-zero-general's interface: a board with no channel axis in, and log-probabilities out."""

from pathlib import Path

import torch
from torch import nn


class Network(nn.Module):
    def __init__(self, side):
        super().__init__()
        self.trunk = nn.Sequential(
            *(nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(16 * (side - 2) ** 2, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout()),
        )
        self.policy = nn.Linear(64, side * side + 1)
        self.value = nn.Linear(64, 1)

    def forward(self, boards):
        features = self.trunk(boards[:, None])
        return self.policy(features).log_softmax(1), self.value(features).tanh()


class NNetWrapper:
    def __init__(self, game):
        self.nnet = Network(game.side)

    def save_checkpoint(self, folder, filename):
        torch.save(self.nnet.state_dict(), Path(folder, filename))

    def load_checkpoint(self, folder, filename):
        self.nnet.load_state_dict(torch.load(Path(folder, filename)))

    @torch.no_grad()
    def predict(self, board):
        log_policy, value = self.nnet.eval()(torch.tensor(board[None]).float())
        return log_policy[0].exp().numpy(), value[0].numpy()
