"""Seeded networks of steps that a tower takes, mixed with those that it must not. RANDOM_TOWERS says how many."""

import os

import pytest
from tower_networks import random_tower
from tower_runs import count_launches, run_batch

SANITIZED_SEEDS = 2
SEEDS = [
    seed if seed < SANITIZED_SEEDS else pytest.param(seed, marks=pytest.mark.release_only)
    for seed in range(int(os.getenv("RANDOM_TOWERS", "10")))
]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_towers(gpu, seed, tmp_path):
    gpu.set(multiprocessors=[1, 2, 132][seed // 3 % 3])
    health, events = run_batch(gpu, random_tower(seed).save(tmp_path / "net.onnx"), count=5)
    assert health["fallback_reason"] is None and count_launches(events, "tower_") > 0
