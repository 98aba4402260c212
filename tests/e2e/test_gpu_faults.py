"""Faults that a first day on a real GPU would bring, each played by the stand-in."""

import re

import harness
import networks
import numpy as np
import pytest
from fake_machine import HOST, NO_LIBRARY, machine
from harness import Peer, board, wait_until
from stand_in import INVALID_VALUE, LAUNCH_FAILED, OUT_OF_MEMORY, assert_right, expected_result

CUDA = ["--backend=cuda", "--precision=fp32"]
AUTO = ["--precision=fp32", "--max-batch=2", "--cache-mb=0"]
BUCKETS = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256]


def tiny_tower(seed=0):
    return networks.tower(networks.TowerShape((3, 6, 7), actions=7, depth=0, width=4), seed)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_tower().save(tmp_path_factory.mktemp("models") / "tiny.onnx")


@pytest.fixture
def flat(tmp_path):
    """It has no convolution, so only `cuda` in FP32 is tried. Its last output needs a graph of its own."""
    net = networks.Network()
    x = net.input("x", ["batch", 40])
    net.output("policy", net.apply("MatMul", x, net.weights(40, 7)))
    net.output("features", net.apply("MatMul", x, net.weights(40, 5)))
    return harness.write_manifest(net.save(tmp_path / "flat.onnx"), policy={"tensor": "policy"})


def ask(server, path):
    """Checks an answer, and returns who gave it."""
    reply = server.evaluate(model=path.stem, input=board(0))
    assert_right(reply, expected_result(Peer(path), board(0)))
    return reply["backend"]


def refusal(gpu, *arguments):
    done = gpu.run("doctor", *arguments)
    assert done.returncode == 1, done.stdout
    return done.stderr


@pytest.mark.parametrize("backend", harness.BACKENDS)
def test_doctor_with_a_cpu_backend(gpu, tiny, backend):
    assert "tiny cannot use the GPU: --backend names one on the CPU" in refusal(gpu, tiny, "--backend", backend)


@pytest.mark.release_only
@pytest.mark.parametrize(
    "part", ["libcublasLt", "libcudnn_engines_precompiled", "libcudnn_engines_runtime_compiled", "libcudnn_heuristic"]
)
def test_cudnn_is_skipped_without_what_it_loads_late(gpu, libraries, tiny, tmp_path, part):
    variables = machine(tmp_path, HOST) | {"FAKE_MACHINE_LACKS": part}
    with gpu.serve(tiny, *AUTO, **variables) as server:
        assert ask(server, tiny) == "cuda"
        assert "cudnn in fp32 failed" in server.get("/health")["models"][0]["fallback_reason"]
    assert not gpu.events()["call cudnnCreate"]


@pytest.mark.parametrize("bucket", [24, 48, 96, 192, 256])
def test_the_load_check_tries_every_bucket(gpu, tmp_path, bucket):
    path = harness.echo_network(7).save(tmp_path / "net.onnx")
    gpu.set(garbage_graph=BUCKETS.index(bucket) + 1)
    assert f"in a batch of {bucket}," in refusal(gpu, path, *CUDA, "--max-batch=256")


def test_the_load_check_of_a_slow_model_is_not_cut_short(gpu, tmp_path):
    path = harness.echo_network(7).save(tmp_path / "net.onnx")
    gpu.set(slow="collect", garbage_graph=BUCKETS.index(16) + 1)
    assert "in a batch of 16," in refusal(gpu, path, *CUDA, "--max-batch=16")


@pytest.mark.parametrize("graph", [1, 2], ids=["usual", "whole"])
def test_the_load_check_tries_both_graphs_of_a_model_with_extra_outputs(gpu, flat, graph):
    assert gpu.run("doctor", flat, *CUDA, "--max-batch=1").returncode == 0
    assert gpu.events()["call cuGraphInstantiateWithFlags"] == 2
    gpu.set(garbage_graph=graph)
    assert "on probe positions" in refusal(gpu, flat, *CUDA, "--max-batch=1")


@pytest.mark.parametrize("distance", [3, 6, 14, 32])
def test_the_load_check_sees_positions_mixed_up(gpu, tiny, distance):
    gpu.set(mix_up=distance)
    assert "on probe positions" in refusal(gpu, tiny, *CUDA, "--max-batch=64")


@pytest.mark.threads
def test_a_hung_kernel_loses_the_gpu_and_no_request(gpu, tiny, tmp_path):
    other = tiny_tower(1).save(tmp_path / "other.onnx")
    with gpu.serve(tiny, other, *AUTO, "--expect-gpu", BOARDEVAL_GPU_TIMEOUT="2") as server:
        gpu.set(hang="collect")
        assert (ask(server, tiny), ask(server, other)) == ("cpu", "cpu")
        assert "a kernel hung for more than the 2 seconds of --gpu-timeout" in server.get("/health")["fallback_reason"]
        assert server.request("GET", "/health/live")[0] == 503
        assert server.request("POST", "/models/tiny/reload")[0] == 200
    assert gpu.events()["blocked forever"] == 1


@pytest.mark.parametrize("kernel", ["affine", "collect"], ids=["the test kernel", "the load check"])
def test_a_kernel_that_hangs_at_the_start(gpu, tiny, kernel):
    gpu.set(hang=kernel)
    with gpu.serve(tiny, *AUTO, BOARDEVAL_GPU_TIMEOUT="1") as server:
        assert ask(server, tiny) == "cpu"
        assert re.search("kernel hung .*--gpu-timeout", server.get("/health")["fallback_reason"])


@pytest.mark.threads
@pytest.mark.parametrize("backend", ["auto", "cuda"])
def test_a_batch_halved_by_a_reload_grows_back(gpu, tmp_path, backend):
    path = harness.echo_network(2000).save(tmp_path / "net.onnx")
    scores = np.linspace(0, 3, 2000)
    flags = ["--backend", backend, "--max-batch=64", "--cache-mb=0"]
    with gpu.serve(path, *flags) as server:
        before = server.get("/health")
    room_for_one_and_a_half = round(1.5 * before["device"]["allocated_bytes"] / 2**20)
    with gpu.serve(path, *flags, "--gpu-memory-mb", room_for_one_and_a_half) as server:
        assert server.get("/health")["models"][0]["max_batch"] == 64
        assert server.request("POST", "/models/net/reload")[0] == 200
        assert "GPU memory holds batches of" in server.log()

        def has_grown_back():
            reply = server.evaluate(input=harness.packed("f32", scores))
            assert reply["backend"] == "cuda"
            harness.assert_close(reply["policy"], harness.masked_softmax(scores))
            health = server.get("/health")
            return (health["models"], health["device"]) == (before["models"], before["device"])

        wait_until(has_grown_back, seconds=20)


@pytest.mark.parametrize("code", [226, 721, 810])
def test_newer_errors_poison_the_context(gpu, tiny, tmp_path, code):
    other = tiny_tower(1).save(tmp_path / "other.onnx")
    with gpu.serve(tiny, other, *AUTO) as server:
        gpu.set(fail="cuStreamSynchronize", fail_until=1, fail_with=code)
        assert ask(server, tiny) == "cpu"
        health = server.get("/health")
        assert [model["backend"] for model in health["models"]] == ["cpu", "cpu"]
        assert f"({code}), which ends this process's use of the GPU" in health["fallback_reason"]


def test_a_poisoned_context_is_freed_though_the_libraries_hold_it(gpu, libraries, tiny):
    with gpu.serve(tiny, *AUTO) as server:
        gpu.set(fail="cuGraphLaunch")
        assert ask(server, tiny) == "cpu"
        wait_until(lambda: re.search("(kept|freed) context", gpu.log_path.read_text()))
        assert gpu.events()["freed context"] == 1


@pytest.mark.parametrize(
    ("flags", "code", "is_live"),
    [
        (["--expect-gpu"], LAUNCH_FAILED, False),
        (["--expect-gpu"], INVALID_VALUE, True),
        (["--expect-gpu"], OUT_OF_MEMORY, True),
        ([], LAUNCH_FAILED, True),
    ],
)
def test_liveness_fails_only_where_a_restart_would_help(gpu, tiny, flags, code, is_live):
    with gpu.serve(tiny, *AUTO, *flags) as server:
        assert server.get("/health/live") == {"status": "ok"}
        gpu.set(fail="cuGraphLaunch", fail_with=code)
        assert ask(server, tiny) == "cpu"
        assert server.request("GET", "/health/live") == (200 if is_live else 503, {"status": "degraded"})
        assert server.request("GET", "/v2/health/live") == (200 if is_live else 400, {"live": is_live})
        assert server.get("/health/ready") == {"status": "degraded"}


@pytest.mark.parametrize("settings", [{"devices": 0}, {"fail": "cuLaunchKernel"}])
def test_a_gpu_that_never_worked_leaves_the_server_live(gpu, tiny, settings):
    gpu.set(**settings)
    with gpu.serve(tiny, "--expect-gpu") as server:
        assert server.get("/health/live") == {"status": "degraded"}


def gpu_image():
    """No test here can build it, so these read its recipe."""
    return (harness.ROOT / "docker/Dockerfile").read_text().split(" AS gpu\n")[1]


def test_the_gpu_image_looks_where_gke_mounts_the_driver():
    assert "/usr/local/nvidia/lib64" in re.search(r"ENV LD_LIBRARY_PATH=(\S+)", gpu_image())[1].split(":")


def test_the_gpu_image_drops_cuda_compat():
    assert re.search(r"apt-get purge -y 'cuda-compat-\*'", gpu_image())


def test_a_system_that_is_not_ready_needs_fabric_manager(gpu):
    gpu.set(fail="cuInit", fail_with=802)
    assert "systemctl start nvidia-fabricmanager" in refusal(gpu)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        ({}, NO_LIBRARY),
        ({"cuda": 11040}, {}),
        ({"fail": "cuInit", "fail_with": 803}, {}),
        ({"fail": "cuInit", "fail_with": 304}, {}),
    ],
)
def test_wsl2_is_told_to_get_the_windows_driver(gpu, tmp_path, settings, variables):
    gpu.set(**settings)
    code, report = gpu.doctor(**machine(tmp_path, {"dev/dxg": ""}), **variables)
    assert code == 1 and "Windows driver" in report["fallback_reason"]
    assert not re.search("modprobe|libcuda1|reboot|dmesg", report["fallback_reason"])


def test_cudnns_heuristics_are_asked_once_for_each_shape_and_batch(gpu, libraries, tmp_path):
    def count_questions(depth):
        path = networks.tower(networks.TowerShape((3, 6, 7), actions=7, depth=depth, width=8)).save(tmp_path / "n.onnx")
        assert gpu.run("doctor", path, "--backend=cudnn", "--precision=fp32", "--max-batch=4").returncode == 0
        return gpu.events()["call cudnnGetConvolutionForwardAlgorithm_v7"]

    assert 3 <= count_questions(1) == count_questions(10) <= 4 * 3  # at most four shapes, in three buckets


@pytest.mark.parametrize(("architecture", "megabytes"), [(89, 4), (90, 32), (100, 32)])
def test_cublas_gets_the_workspace_that_its_manual_recommends(gpu, libraries, tmp_path, architecture, megabytes):
    net = networks.Network()
    tokens = net.apply("MatMul", net.input("x", ["batch", 256, 512]), net.weights(512, 512))
    net.output("out", net.apply("ReduceMean", tokens, axes=[1]))
    gpu.set(architecture=architecture)
    assert gpu.run("doctor", net.save(tmp_path / "net.onnx"), *CUDA, "--max-batch=1").returncode == 0
    assert {line for line in gpu.events() if line.startswith("workspace")} == {f"workspace {megabytes} MiB"}
