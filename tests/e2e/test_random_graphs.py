"""Seeded random graphs, which reach mixes of layouts, fusions and buffer lives that nobody wrote down."""

import pytest
from harness import assert_agrees
from random_graphs import Grower


@pytest.mark.parametrize(
    "first_seed", [0, 50, *(pytest.param(seed, marks=pytest.mark.release_only) for seed in (100, 150))]
)
def test_random_graphs(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + 50):
        assert_agrees(Grower(seed).grow(25).save(tmp_path / f"{seed}.onnx"), backends=["cpu"])
