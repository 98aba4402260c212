"""The GPU backends' answers, through the stand-in driver. A reply names a GPU backend only if no
position was computed again on the CPU."""

import json
import re

import harness
import networks
import numpy as np
import pytest
from harness import Peer, assert_close, board, masked_softmax, packed
from stand_in import TOLERANCES, assert_right, expected_result, kernels

WAYS = [(backend, precision) for backend in ("cuda", "cudnn") for precision in TOLERANCES]


def ways():
    return [way for way in WAYS if way[0] == "cuda" or harness.has_stand_in("libcudnn.so.9")]


def assert_matches_reference(gpu, path, count):
    report = harness.inspect(path)
    random = np.random.default_rng(3)
    actions = report["actions"]
    positions = []
    for _ in range(count):
        given = [tensor for tensor in report["inputs"] if tensor["role"] == "required"]
        position = {
            "inputs": {tensor["name"]: packed("bits", random.random(tensor["shape"]) < 0.1) for tensor in given}
        }
        positions.append(position | ({"mask": packed("bits", np.arange(actions) % 3 != 1)} if actions else {}))
    body = {"positions": positions, "outputs": [out["name"] for out in report["outputs"] if not out["sampled"]]}
    expected = harness.evaluate(path, body, "--backend", "reference")["results"]
    has_convolutions = any(step["step"].startswith("conv 3x3") for step in report["plan"])
    for backend, precision in ways():
        reply = gpu.evaluate(path, body, "--backend", backend, "--precision", precision, "--max-batch", 2)
        assert reply.get("backend") == backend, (path.stem, precision, reply)
        ran = kernels(gpu.events())
        assert {"unpack", "collect"} < ran
        if has_convolutions:
            product = "cudnnConvolutionForward" if backend == "cudnn" else f"conv_f{precision[2:]}"
            assert any(name.startswith(product) for name in ran), ran
        for result, wanted in zip(reply["results"], expected, strict=True):
            assert result.keys() == wanted.keys()
            for key in wanted.keys() & {"policy", "value", "wdl"}:
                assert_close(result[key], wanted[key], TOLERANCES[precision])
            for name, numbers in wanted["outputs"].items():
                assert_close(result["outputs"][name], numbers, TOLERANCES[precision])


@pytest.mark.slow
@pytest.mark.parametrize("name", networks.STANDARD_TOWERS)
def test_standard_towers(gpu, name, tmp_path):
    assert_matches_reference(gpu, networks.tower(networks.STANDARD_TOWERS[name]).save(tmp_path / "net.onnx"), 2)


@pytest.mark.release_only
def test_published_networks(gpu, shared_nets):
    for path in sorted(shared_nets.glob("*.onnx")):
        assert_matches_reference(gpu, path, 3)


@pytest.mark.parametrize("multiprocessors", [1, 132])
def test_every_bucket_of_a_small_tower(gpu, small, multiprocessors):
    gpu.set(multiprocessors=multiprocessors)
    peer = Peer(small)
    expected = [
        expected_result(peer, board(seed), [seed % 7, 6 - seed % 3]) if seed % 7 < 4 else None for seed in range(40)
    ]
    seeds = [seed for seed in range(40) if expected[seed]]
    for backend, precision in ways():
        with gpu.serve(
            small, "--backend", backend, "--precision", precision, "--max-batch=20", "--cache-mb=0"
        ) as server:
            for count in (1, 2, 3, 7, 16, 17, len(seeds)):
                positions = [{"input": board(seed), "legal": [seed % 7, 6 - seed % 3]} for seed in seeds[:count]]
                reply = server.evaluate(positions=positions)
                assert reply["backend"] == backend
                for result, seed in zip(reply["results"], seeds, strict=False):
                    assert_right(result, expected[seed], TOLERANCES[precision])
            assert server.counts()["redone_positions"] == 0
        events = gpu.events()
        assert "squeeze_excite" in kernels(events) and not any(line.startswith("leaked") for line in events)


@pytest.mark.parametrize("actions", [1152, 2048, 100000])
def test_masks_of_any_size(gpu, actions, tmp_path):
    path = harness.echo_network(actions).save(tmp_path / "net.onnx")
    random = np.random.default_rng(actions)
    masks = [random.random(actions) < 0.3, np.arange(actions) == actions - 1, np.zeros(actions, bool)]
    scores = [np.where(mask, random.standard_normal(actions), 1e30).astype(np.float32) for mask in masks]
    positions = [{"input": packed("f32", x), "mask": packed("bits", m)} for x, m in zip(scores, masks, strict=True)]
    for backend, precision in ways():
        flags = ["--backend", backend, "--precision", precision, "--max-batch", 4]
        reply = gpu.evaluate(path, {"positions": positions, "packed": True}, *flags)
        assert reply["backend"] == backend
        for result, logits, mask in zip(reply["results"], scores, masks, strict=True):
            policy = harness.unpacked(result["policy"])
            assert not policy[~mask].any()
            np.testing.assert_allclose(policy, masked_softmax(logits, np.flatnonzero(mask)), rtol=1e-4)


def test_the_softmax_is_the_devices_own(gpu, tmp_path):
    """Spoiling the kernel that ends a batch makes the probabilities stop summing to 1."""
    path = harness.echo_network(50).save(tmp_path / "net.onnx")
    with gpu.serve(path, "--cache-mb=0") as server:
        assert sum(server.evaluate(input=np.ones(50))["policy"]) == pytest.approx(1)
        gpu.set(garbage="collect")
        assert server.evaluate(input=np.ones(50), legal=[0, 1, 2, 3])["policy"][0] != pytest.approx(0.25)


def test_the_cache_tells_masks_and_temperatures_apart(gpu, small):
    logits = Peer(small)({"planes": board(1)[None]})["policy"]
    with gpu.serve(small, "--precision=fp32") as server:
        for _ in range(2):
            for legal, temperature in [(None, 1), ([0, 1], 1), ([2, 3], 1), ([2, 3], 0.5), (None, 2)]:
                reply = server.evaluate(input=board(1), legal=legal, temperature=temperature)
                assert_close(reply["policy"], masked_softmax(logits, legal, temperature))
            assert server.evaluate(input=board(1), top_k=2)["actions"] == list(np.argsort(-logits)[:2])
        assert server.counts()["computed_positions"] == 4


def test_inputs_that_pack_and_inputs_that_do_not(gpu, tmp_path):
    path = harness.echo_network(70).save(tmp_path / "net.onnx")
    steps = np.arange(70)
    inputs = [steps % 2, steps // 32 * -3.5, steps % 3 - 1, np.where(steps == 69, 2, steps % 2), steps % 2 * -0.0]
    reply = gpu.evaluate(path, {"positions": [{"input": x} for x in inputs], "outputs": ["policy"]})
    assert reply["backend"] == "cuda"
    assert [result["outputs"]["policy"] for result in reply["results"]] == [list(x) for x in inputs]


@pytest.mark.threads
def test_two_batches_in_flight_share_one_arena(gpu, small):
    peer = Peer(small)
    reply = gpu.evaluate(
        small,
        {"positions": [{"input": board(seed)} for seed in range(24)]},
        "--max-batch=2",
        "--precision=fp32",
        "--backend=cuda",
    )
    assert reply["backend"] == "cuda"
    for seed, result in enumerate(reply["results"]):
        assert_right(result, expected_result(peer, board(seed)))
    calls = [
        line
        for line in gpu.log_path.read_text().splitlines()
        if line in ("call cuGraphLaunch", "call cuStreamSynchronize")
    ]
    assert "call cuGraphLaunch, call cuGraphLaunch" in ", ".join(calls)


def test_serving_allocates_nothing_and_models_share_a_context(gpu, tmp_path):
    for seed in range(3):
        harness.small_tower(seed).save(tmp_path / f"m{seed}.onnx")
    with gpu.serve(tmp_path) as server:
        at_load = gpu.events()
        assert at_load["call cuDevicePrimaryCtxRetain"] == at_load["call cuModuleLoadData"] == 1
        health = server.get("/health")
        assert (health["status"], health["device"]["type"], health["fallback_reason"]) == ("ok", "gpu", None)
        for seed in range(3):
            positions = [{"input": board(i)} for i in range(11)]
            assert server.evaluate(model=f"m{seed}", positions=positions, outputs=["value"])["backend"].startswith("cu")
        serving = "CtxSetCurrent Memcpy.*Async StreamWaitEvent LaunchKernel GraphLaunch EventRecord StreamSynchronize"
        assert all(re.fullmatch(f"ran .*|call cu({serving.replace(' ', '|')})", line) for line in gpu.events())
        assert server.request("POST", "/models/m0/reload")[0] == 200
        after = server.get("/health")
        if after["models"] == health["models"]:  # timing may have chosen another way
            assert after["device"]["allocated_bytes"] == health["device"]["allocated_bytes"] > 0


def test_a_position_that_overflows_fp16_is_computed_again(gpu, small):
    """The tower's ReLUs and its tanh would hide it."""
    peer = Peer(small)
    inputs = [board(0), board(1) * 6e4, board(2), board(3) * 1e6]
    for backend, precision in ways():
        with gpu.serve(small, "--backend", backend, "--precision", precision) as server:
            reply = server.evaluate(positions=[{"input": x} for x in inputs])
            for result, x in zip(reply["results"], inputs, strict=True):
                assert_right(result, expected_result(peer, x), TOLERANCES["fp16"])
            redone = 2 if precision == "fp16" else 0
            assert (reply["backend"], server.counts()["redone_positions"]) == ("cpu" if redone else backend, redone)
            assert server.evaluate(input=board(4))["backend"] == backend


def test_the_cpu_gives_the_errors(gpu, tmp_path):
    net = networks.Network()
    rows = net.apply("Gather", net.weights(5, 3), net.input("index", ["batch"], np.int64))
    net.output("policy", net.apply("Div", rows, net.input("divisor", ["batch", 1])))
    with gpu.serve(net.save(tmp_path / "net.onnx")) as server:
        for index, divisor, code in [(9, 1, "bad_index"), (1, 0, "not_finite"), (1, 1, None)]:
            reply = server.request("POST", "/evaluate", {"inputs": {"index": index, "divisor": [divisor]}})[1]
            assert reply.get("error", {}).get("code") == code, reply
        assert reply["backend"] == "cuda"


def test_samples_are_uniform_and_fresh(gpu, tmp_path):
    net = networks.Network()
    net.output("noise", net.apply("RandomUniformLike", net.input("x", ["batch", 500])))
    body = {"positions": [{"input": np.zeros(500)}] * 4, "outputs": ["noise"]}
    reply = gpu.evaluate(net.save(tmp_path / "net.onnx"), body)
    noise = np.array([result["outputs"]["noise"] for result in reply["results"]])
    assert reply["backend"] == "cuda" and len(np.unique(noise)) > 1990
    assert np.abs(np.sort(noise.ravel()) - np.linspace(0, 1, noise.size)).max() < 0.08  # Kolmogorov-Smirnov, p < 1e-10


@pytest.fixture
def wide(tmp_path):
    """Each position multiplies 64 tokens by a 512x512 matrix, so that cuBLAS takes batches from 4."""
    net = networks.Network()
    tokens = net.apply("Relu", net.apply("MatMul", net.input("x", ["batch", 64, 512]), net.weights(512, 512)))
    net.output("out", net.apply("ReduceMean", tokens, axes=[1]))
    return net.save(tmp_path / "wide.onnx")


@pytest.mark.parametrize(
    ("precision", "failing"),
    [
        ("fp32", None),
        ("fp16", None),
        *(("fp32", f"cublas{call}") for call in ("Create", "SetStream", "SetWorkspace", "GemmEx")),
    ],
)
def test_large_products_go_to_cublas_if_it_works(gpu, libraries, wide, precision, failing):
    gpu.set(fail=failing, fail_with=3)
    inputs = np.random.default_rng(0).standard_normal((4, 64, 512)).astype(np.float32)
    body = {"positions": [{"input": packed("f32", x)} for x in inputs], "outputs": ["out"]}
    reply = gpu.evaluate(wide, body, "--precision", precision, "--max-batch=4")
    assert reply["backend"] == "cuda" and ("cublasGemmEx" in kernels(gpu.events())) == (not failing)
    assert_close(
        [r["outputs"]["out"] for r in reply["results"]], Peer(wide)({"x": inputs})["out"], TOLERANCES[precision]
    )


def test_bench_profiles_the_launches(gpu, small):
    done = gpu.run(
        "bench", small, "--backend=cuda", "--precision=fp16", "--batch=3", "--seconds=0.02", "--profile", "--json"
    )
    (row,) = json.loads(done.stdout)
    assert (row["backend"], row["precision"]) == ("cuda", "fp16")
    assert sum(step["step"].startswith("conv") for step in row["steps"]) == 5


def test_boards_and_symmetries(gpu):
    positions = [{"moves": "444444", "symmetry": symmetry} for symmetry in ("none", 1, "average")] + [
        {"moves": "1212121"}
    ]
    with harness.Server() as cpu, gpu.serve("--backend=cuda", "--precision=fp32") as server:
        reply, expected = (each.evaluate(positions=positions) for each in (server, cpu))
    assert reply["backend"] == "cuda"
    for result, wanted in zip(reply["results"], expected["results"], strict=True):
        assert_right(result, (wanted["policy"], wanted["value"]))
