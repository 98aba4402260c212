"""Under --experimental-kernels, a bucket moves only to what matches the CPU there and is faster.

The stand-in's `ticks` make the timings exact: every launch costs the same, unless it is named."""

import networks
import numpy as np
import pytest
from harness import Peer, assert_close, board, wait_until
from stand_in import INVALID_VALUE, kernels

BUCKETS = [1, 2]
FLAGS = ["--precision=fp16", "--max-batch=2"]
PLANES = np.tile(board(0)[:2, :3, :3], (4, 1, 1))


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    """Two layers of one shape, which every way can take. It is tiny, so that tuning never runs out of time."""
    net = networks.Network()
    x = net.input("planes", ["batch", 8, 3, 3])
    hidden = net.apply("Relu", net.apply("Conv", x, net.weights(8, 8, 1, 1), net.around(0, 8)))
    summed = net.apply("Add", net.apply("Conv", hidden, net.weights(8, 8, 1, 1), net.around(0, 8)), hidden)
    net.output("out", net.apply("Relu", summed))
    return net.save(tmp_path_factory.mktemp("models") / "tower.onnx")


def assert_answers_rightly(server, model):
    reply = server.evaluate(input=PLANES, outputs=["out"])
    assert_close(reply["outputs"]["out"], Peer(model)({"planes": PLANES[None]})["out"], 2e-3)


def serve_once(gpu, model, *flags):
    """Returns what /health says of the model, which must have answered rightly with the kernels that it names."""
    with gpu.serve(model, *FLAGS, *flags) as server:
        (health,) = server.get("/health")["models"]
        gpu.events()
        assert_answers_rightly(server, model)
        names = {"cuDNN": "cudnnConvolutionForward", "cuBLAS": "cublasGemmEx"}
        named = {names.get(name, name) for name, batches in health["gpu_kernels"].items() if 1 in batches}
        assert kernels(gpu.events()) == named | {"unpack", "collect"}
    return health


def tune(gpu, model, backend="cuda", **settings):
    gpu.set(ticks=1, **settings)
    health = serve_once(gpu, model, "--backend", backend, "--experimental-kernels=auto")
    assert health["backend"] == backend
    return health


def test_without_the_flag_nothing_experimental_is_loaded_or_timed(gpu, tower):
    gpu.set(ticks=1, cheap="conv_f16_128x128")
    assert gpu.run("inspect", tower, "--backend=cuda", *FLAGS).returncode == 0
    events = gpu.events()
    assert (events["call cuModuleLoadData"], events["call cuEventElapsedTime"]) == (1, 0)
    assert "conv_f16_128x128" not in kernels(events)


def test_tuning_takes_the_fastest_tile(gpu, tower):
    health = tune(gpu, tower, cheap="conv_f16_128x128")
    assert health["gpu_kernels"]["conv_f16_128x128"] == BUCKETS and health["fallback_reason"] is None


@pytest.mark.parametrize("library", ["cuDNN", "cuBLAS"])
def test_tuning_takes_the_fastest_library(gpu, libraries, tower, library):
    used = tune(gpu, tower, costly="conv_", cheap=library.lower())["gpu_kernels"]
    assert used[library] == BUCKETS and not any(name.startswith("conv_") for name in used)


def test_a_fast_tile_that_is_wrong_gives_way_to_the_next_best(gpu, libraries, tower):
    health = tune(gpu, tower, "cudnn", cheap="conv_f16_128x128", garbage="conv_f16_128x128")
    used = health["gpu_kernels"]
    assert "conv_f16_128x128" not in used and "cuDNN" not in used and any("conv_f16" in name for name in used)
    assert health["fallback_reason"].startswith("conv_f16_128x128 is not used for batches of 1: it ")


def test_a_library_that_fails_is_passed_over(gpu, libraries, tower):
    health = tune(gpu, tower, costly="conv_", cheap="cublas", fail="cublasGemmEx", fail_with=13)
    assert health["gpu_kernels"]["cuDNN"] == BUCKETS and "cuBLAS" not in health["gpu_kernels"]
    assert health["fallback_reason"].startswith("cuBLAS is not used for batches of 1: cublasGemmEx failed")


def test_where_memory_is_short_the_experiments_go_before_the_batch(gpu, libraries, tower):
    """The libraries' workspace does not fit."""
    health = serve_once(gpu, tower, "--backend=cuda", "--experimental-kernels=auto", "--gpu-memory-mb=1")
    assert health["max_batch"] == 2 and health["fallback_reason"].startswith("the experimental kernels do not fit")


def test_an_engine_that_breaks_in_a_trial_starts_again_with_the_standard_kernels(gpu, libraries, tower):
    assert gpu.run("inspect", tower, "--backend=cudnn", *FLAGS).returncode == 0
    first_trial = gpu.events()["call cuGraphLaunch"] + 1
    gpu.set(fail="cuGraphLaunch", fail_from=first_trial, fail_until=first_trial, fail_with=INVALID_VALUE)
    health = serve_once(gpu, tower, "--backend=cudnn", "--experimental-kernels=always")
    assert health["gpu_kernels"]["cuDNN"] == BUCKETS and "epilogue" not in health["gpu_kernels"]
    assert health["fallback_reason"].startswith("the experimental kernels failed: cuGraphLaunch failed")


def test_an_experiment_that_hangs_leaves_the_cpu_serving(gpu, libraries, tower):
    gpu.set(hang="epilogue")
    with gpu.serve(tower, *FLAGS, "--experimental-kernels=auto", "--gpu-timeout=2") as server:
        assert_answers_rightly(server, tower)
        health = server.get("/health")
        assert health["backend"] == "cpu" and "a kernel hung" in health["fallback_reason"]


def test_a_faster_epilogue_follows_the_library(gpu, libraries, tower):
    assert tune(gpu, tower, "cudnn", costly="conv_", cheap="epilogue")["gpu_kernels"]["epilogue"] == BUCKETS


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"garbage": "epilogue"}, "epilogue is not used for batches of 1: it "),
        ({"refuse_launch": "epilogue"}, "epilogue is not used for batches of 1: cuLaunchKernel failed"),
        ({"refuse": "epilogue"}, "the GPU refuses the experimental epilogue kernels: cuFuncSetAttribute failed"),
        # The sanitizers' builds have code for sm_80 alone.
        pytest.param({"architecture": 75}, "the GPU refuses the experimental", marks=pytest.mark.release_only),
    ],
)
def test_an_epilogue_that_is_wrong_or_refused_leaves_the_standard_one(gpu, libraries, tower, settings, reason):
    gpu.set(**settings)
    if gpu.doctor()[1]["finding"] == "no_kernel_image":
        pytest.skip("this build has no code for sm_75")
    health = serve_once(gpu, tower, "--backend=cudnn", "--experimental-kernels=always")
    assert health["gpu_kernels"]["cuDNN"] == BUCKETS and "epilogue" not in health["gpu_kernels"]
    assert health["fallback_reason"].startswith(reason)


@pytest.mark.threads
def test_a_wrong_live_answer_brings_back_the_standard_kernels(gpu, libraries, tower):
    with gpu.serve(tower, *FLAGS, "--backend=cudnn", "--experimental-kernels=always") as server:
        assert server.get("/health")["models"][0]["gpu_kernels"]["epilogue"] == BUCKETS
        gpu.set(garbage="epilogue")
        server.evaluate(input=PLANES, outputs=["out"])
        wait_until(lambda: server.counts()["mismatched_positions"] == 1)
        wait_until(lambda: server.get("/health")["backend"] == "cudnn")

        (health,) = server.get("/health")["models"]
        assert health["precision"] == "fp16" and "epilogue" not in health["gpu_kernels"]
        assert health["fallback_reason"].startswith("with the experimental kernels, cudnn in fp16 was off by")
        assert_answers_rightly(server, tower)
