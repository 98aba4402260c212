"""Whole networks on the tower kernels, against ONNX Runtime, and what serves when those fail."""

import harness
import networks
import numpy as np
import pytest
from harness import Peer
from stand_in import kernels
from tower_networks import Towers
from tower_runs import FLAGS, count_launches, evaluate, run_batch

pytestmark = pytest.mark.release_only


def assert_launches(gpu, net, folder, towers, layers):
    """`layers` is how many FP16 layers the towers leave to the standard kernels."""
    health, events = run_batch(gpu, net.save(folder / "net.onnx"))
    assert health["fallback_reason"] is None
    assert (count_launches(events, "tower_"), count_launches(events, "conv_f16")) == (towers, layers)
    return events


@pytest.mark.parametrize("name", networks.STANDARD_TOWERS)
def test_a_standard_tower_is_one_launch_before_its_heads(gpu, name, tmp_path):
    gpu.set(architecture=90, multiprocessors=1)
    path = networks.tower(networks.STANDARD_TOWERS[name]._replace(depth=1)).save(tmp_path / "net.onnx")
    health, events = run_batch(gpu, path, count=2)
    assert health["fallback_reason"] is None
    assert (count_launches(events, "tower_"), count_launches(events, "conv_f16")) == (1, 2)
    assert not kernels(events) & {"squeeze_excite", "affine"}


@pytest.mark.parametrize("gating", ["plain", "lc0", "reversed"])
def test_squeeze_excite_blocks_stay_inside(gpu, gating, tmp_path):
    net = Towers(3, 5)
    trunk = net.conv(net.planes(7), 7, 24)
    net.expose("out", net.block(net.block(trunk, 24, gating, "Mish"), 24, gating))
    events = assert_launches(gpu, net, tmp_path, towers=1, layers=0)
    assert len(kernels(events) - {"unpack", "collect", "pooling", "copy"}) == 1


def test_pooling_blocks_divide_a_pre_activation_tower(gpu, tmp_path):
    """With a block for each board, an output in the arena's place of an input would spoil another block's."""
    gpu.set(multiprocessors=132)
    net = Towers(4, 4)
    trunk = net.conv(net.planes(5), 5, 36, size=5)
    for _ in range(3):
        trunk = net.pooling_block(net.pre_activation_block(trunk, 36), 36)
    net.expose("out", net.activate(net.norm(net.pre_activation_block(trunk, 36), 36)))
    assert_launches(gpu, net, tmp_path, towers=4, layers=3)


def test_a_mask_and_a_pooled_bias_are_read_from_device_memory(gpu, tmp_path):
    """As in KataGo's exports, whose first plane marks the board. The globals cut off the first layer."""
    gpu.set(multiprocessors=2)
    net = Towers(5, 4)
    planes = net.planes(6)
    mask = net.apply("Slice", planes, [0], [1], [1])
    bias = net.apply("Unsqueeze", net.linear(net.input("globals", ["batch", 4]), 4, 20), [2, 3])
    trunk = net.apply("Add", net.conv(planes, 6, 20), bias)
    for _ in range(2):
        branch = net.activate(net.apply("Mul", net.norm(trunk, 20), mask))
        trunk = net.apply("Add", trunk, net.apply("Mul", mask, net.conv(branch, 20, 20)))
    net.expose("out", trunk)
    assert "affine" not in kernels(assert_launches(gpu, net, tmp_path, towers=1, layers=1))


def test_a_channels_last_export(gpu, tmp_path):
    net = Towers(4, 6)
    x = net.input("cells", ["batch", 4, 6, 6])
    for _ in range(3):
        planes = net.conv(net.apply("Transpose", x, perm=[0, 3, 1, 2]), 6, 6)
        x = net.apply("Relu", net.apply("Transpose", planes, perm=[0, 2, 3, 1]))
        x = net.apply("Mul", x, net.random.uniform(0.5, 2, 6))
    net.expose("out", x)
    assert_launches(gpu, net, tmp_path, towers=1, layers=0)


def test_a_very_deep_tower_takes_several_launches(gpu, tmp_path):
    net = Towers(2, 2)
    x = net.planes(4)
    for _ in range(110):
        x = net.apply("Add", x, net.apply("Mul", net.conv(x, 4, 4), 0.01))
    net.expose("out", x)
    health, events = run_batch(gpu, net.save(tmp_path / "net.onnx"), count=1)
    assert health["fallback_reason"] is None and count_launches(events, "tower_") == 2


def test_results_and_raw_inputs_are_not_rounded(gpu, tmp_path):
    """Only FP32 holds these inputs until they are scaled."""
    net = Towers(3, 3)
    scaled = net.activate(net.apply("Mul", net.planes(8), 1e-6), "Tanh")
    net.output("out", net.conv(net.block(scaled, 8), 8, 8))
    path = net.save(tmp_path / "net.onnx")
    feed = {"planes": np.linspace(-1e6, 1e6, 72, dtype=np.float32).reshape(1, 8, 3, 3)}
    with gpu.serve(path, *FLAGS, "--max-batch=1", "--experimental-kernels=always") as server:
        gpu.events()
        assert evaluate(server, Peer(path), [feed]) == "cuda" and count_launches(gpu.events(), "tower_") == 1
        out = np.float32(server.evaluate(inputs=feed, outputs=["out"])["outputs"]["out"])
    assert (out.astype(np.float16) != out).mean() > 0.9


def test_a_position_that_overflows_is_computed_again(gpu, small):
    """The tower's ReLUs and its tanh would hide it. All four share a block."""
    gpu.set(multiprocessors=1)
    feeds = [{"planes": harness.board(seed)[None] * scale} for seed, scale in enumerate([1, 6e4, 1, 1e6])]
    with gpu.serve(small, *FLAGS, "--experimental-kernels=always") as server:
        gpu.events()
        assert evaluate(server, Peer(small), feeds) == "cpu"
        assert server.counts()["redone_positions"] == 2 and count_launches(gpu.events(), "tower_") > 0


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"garbage": "tower_"}, "tower is not used for batches of 1: it "),
        ({"refuse_launch": "tower_"}, "tower is not used for batches of 1: cuLaunchKernel failed"),
        ({"refuse": "tower_"}, "the GPU refuses the experimental tower kernels"),
        ({"costly": "tower_"}, None),
    ],
    ids=["wrong", "not launched", "refused", "slow"],
)
def test_a_tower_that_fails_leaves_the_standard_kernels(gpu, small, settings, reason):
    gpu.set(ticks=1, **settings)
    health, events = run_batch(gpu, small, count=2, mode="auto")
    assert health["fallback_reason"].startswith(reason) if reason else health["fallback_reason"] is None
    assert count_launches(events, "tower_") == 0 and "squeeze_excite" in kernels(events)


@pytest.mark.parametrize(("mode", "buckets"), [("auto", [1, 2]), ("off", [])])
def test_a_faster_tower_serves_only_when_asked_for(gpu, small, mode, buckets):
    gpu.set(ticks=1)
    used = run_batch(gpu, small, count=2, mode=mode)[0]["gpu_kernels"]
    assert sorted(size for name in used if name.startswith("tower_") for size in used[name]) == buckets


def test_residuals_wait_in_device_memory_if_shared_memory_is_short(gpu, tmp_path):
    """99 KB holds this board once. The second tower's first residual comes from outside it."""
    gpu.set(architecture=86)
    net = Towers(16, 24)
    trunk = net.block(net.conv(net.planes(2), 2, 33), 33, "lc0")
    net.expose("out", net.pre_activation_block(net.pooling_block(trunk, 33), 33))
    health, events = run_batch(gpu, net.save(tmp_path / "net.onnx"), count=2)
    assert health["fallback_reason"] is None
    assert (count_launches(events, "tower_"), count_launches(events, "conv_f16")) == (2, 1)


@pytest.mark.parametrize(("architecture", "towers"), [(86, 0), (80, 1)], ids=["99 KB", "163 KB"])
def test_a_tower_must_fit_the_shared_memory(gpu, architecture, towers, tmp_path):
    """Its input alone takes 118 KB."""
    gpu.set(architecture=architecture)
    net = Towers(19, 19)
    net.expose("out", net.conv(net.activate(net.conv(net.planes(130), 130, 4)), 4, 4))
    health, events = run_batch(gpu, net.save(tmp_path / "net.onnx"), count=1)
    assert health["fallback_reason"] is None and count_launches(events, "tower_") == towers
