"""Whole networks on the kernels for attention and norms, against ONNX Runtime, lc0 and KataGo, and what serves when
those kernels fail."""

import collections
import json
import os
import shutil

import games
import go_records
import harness
import numpy as np
import pytest
from harness import Peer, assert_close
from transformer_networks import NORMS, SCALINGS, Style, Transformer, random_transformer

TOLERANCES = {"fp32": 1e-4, "fp16": 0.01}
RANDOM_TRANSFORMERS = int(os.getenv("RANDOM_TRANSFORMERS", "10"))
BUCKETS = [1, 2]


def flags(precision="fp16", mode="always", max_batch=2):
    own = [f"--precision={precision}", f"--experimental-kernels={mode}", f"--max-batch={max_batch}"]
    return ["--backend=cuda", "--cache-mb=0", *own]


def launches(events):
    """By kernel, with all tiles of a kind as one."""
    counts = collections.Counter()
    for line, count in events.items():
        if line.startswith("ran "):
            name = line.removeprefix("ran ")
            counts[name.split("_")[0] if name.startswith(("conv_", "attention_", "norm_")) else name] += count
    return {name: count for name, count in counts.items() if name not in ("unpack", "collect", "pad_channels")}


def evaluate(server, peer, feeds, precision="fp16"):
    """Returns the backend, once the answers are found right."""
    expected = [peer(feed) for feed in feeds]
    reply = server.evaluate(positions=[{"inputs": feed} for feed in feeds], outputs=list(expected[0]))
    for result, wanted in zip(reply["results"], expected, strict=True):
        for name, numbers in wanted.items():
            assert_close(result["outputs"][name], numbers, TOLERANCES[precision])
    return reply["backend"]


def serve_once(gpu, net, folder, precision="fp16", mode="always"):
    """Returns the model's health, and the launches of one batch."""
    path = net.save(folder / "net.onnx")
    peer, random = Peer(path), np.random.default_rng(0)
    with gpu.serve(path, *flags(precision, mode)) as server:
        assert evaluate(server, peer, [peer.random_feed(random) for _ in range(2)], precision) == "cuda"
        gpu.events()
        assert evaluate(server, peer, [peer.random_feed(random)], precision) == "cuda"
        return server.get("/health")["models"][0], launches(gpu.events())


def launches_of(gpu, net, folder, precision="fp16"):
    health, ran = serve_once(gpu, net, folder, precision)
    assert health["fallback_reason"] is None
    return ran


def attention_alone(**style):
    net = Transformer(Style(**style))
    net.output("out", net.attend(net.embedded))
    return net


# The embedding, one product for queries, keys and values, and the one after the mixing.
FUSED = {"conv": 3, "attention": 1}


@pytest.mark.parametrize(
    ("style", "others"),
    [
        *[({"scaling": scaling, "is_one_projection": True}, {}) for scaling in SCALINGS],
        ({"heads": 3, "key_width": 5, "value_width": 70, "tokens": 67}, {}),
        ({"scaling": "both", "folds_heads": True}, {}),
        ({"score_steps": ("causal", "bias", "halved", "bias"), "guards_nans": True}, {}),
        ({"score_steps": ("computed bias",)}, {"conv": 4}),
        ({"score_steps": ("bias", "filled", "halved")}, {"map": 1}),
        ({"rotation": "pairs", "scaling": "none"}, {"two_products": 4}),
    ],
    ids=str,
)
def test_attention_is_one_launch_after_one_product(gpu, style, others, tmp_path):
    assert launches_of(gpu, attention_alone(**style), tmp_path) == FUSED | others


@pytest.mark.parametrize("hiding", ["causal", "mask"])
def test_onnxs_own_attention(gpu, hiding, tmp_path):
    """The mask hides every key from some queries."""
    net = Transformer(Style())
    net.opset = 23
    parts = [net.token_linear(net.embedded, 16, width) for width in (32, 16, 16)]
    if hiding == "mask":
        marks = net.apply("Greater", net.input("marks", [1, 19, 19]), -0.5)
        parts.append(net.apply("And", marks, np.arange(19)[:, None] % 4 != 1))
    mixed = net.apply("Attention", *parts, q_num_heads=4, kv_num_heads=2, is_causal=hiding == "causal")
    net.output("out", mixed)
    ran = launches_of(gpu, net, tmp_path)
    assert ran["attention"] == 1 and "matmul" not in ran


def test_queries_from_other_tokens_keep_their_own_product(gpu, tmp_path):
    net = Transformer(Style(tokens=5))
    memory = net.token_linear(net.input("memory", [1, 70, 3]), 3, net.style.width)
    net.output("out", net.attend(net.embedded, memory, keys=70))
    assert launches_of(gpu, net, tmp_path) == {"conv": 5, "attention": 1}


@pytest.mark.parametrize(
    "style",
    [
        {"score_steps": ("capped",)},
        {"score_steps": ("filled", "bias")},
        {"score_steps": ("bias", "bias", "computed bias", "computed bias")},
        {"key_width": 129},
        {"value_width": 129},
    ],
    ids=str,
)
def test_what_the_kernel_cannot_do_stays_with_the_standard_ones(gpu, style, tmp_path):
    ran = launches_of(gpu, attention_alone(**style), tmp_path)
    assert ran["matmul"] == 2 and "attention" not in ran


def test_weights_that_are_an_output_are_still_computed(gpu, tmp_path):
    net = attention_alone()
    net.output("shares", net.shares)
    assert launches_of(gpu, net, tmp_path)["matmul"] == 2


@pytest.mark.parametrize("width", [16, 13])
@pytest.mark.parametrize("kind", NORMS)
def test_a_norm_is_one_launch_with_its_residual(gpu, kind, width, tmp_path):
    """The second sum is also needed by itself."""
    net = Transformer(Style(width=width))
    branch = net.input("branch", [1, 19, width])
    net.output("first", net.norm(net.apply("Add", net.apply("Mul", net.tokens, 1.2), branch), kind))
    second = net.apply("Add", branch, net.tokens)
    net.output("second", net.norm(second, kind))
    net.output("sum", second)
    assert launches_of(gpu, net, tmp_path, "fp32") == {"norm": 2}


def test_a_sum_that_is_wanted_before_its_norm_stays_a_step(gpu, tmp_path):
    net = Transformer(Style())
    summed = net.apply("Add", net.tokens, net.input("branch", [1, 19, 16]))
    early = net.apply("Exp", summed)
    net.output("out", net.apply("Sub", early, net.norm(summed, "layer")))
    assert launches_of(gpu, net, tmp_path, "fp32") == {"affine": 1, "norm": 1, "map": 2}


def test_norms_across_tokens_and_gains_by_token_are_not_mistaken(gpu, tmp_path):
    net = Transformer(Style(tokens=16))
    x = net.tokens
    net.output("across", net.norm(net.apply("Transpose", x, perm=[0, 2, 1]), "layer"))
    root = net.apply("Sqrt", net.apply("Add", net.apply("ReduceMean", net.apply("Mul", x, x), axes=[2]), 0.1))
    net.output("turned", net.apply("Div", x, net.apply("Transpose", root, perm=[0, 2, 1])))
    net.output("by_token", net.apply("Mul", net.norm(x, "bare layer"), net.random.uniform(1, 2, (16, 1))))
    assert launches_of(gpu, net, tmp_path, "fp32")["norm"] == 1


@pytest.mark.parametrize("seed", range(RANDOM_TRANSFORMERS))
def test_random_transformers(gpu, seed, tmp_path):
    assert launches_of(gpu, random_transformer(seed), tmp_path)["norm"] == 2


def test_a_position_that_overflows_is_computed_again(gpu, tmp_path):
    path = attention_alone().save(tmp_path / "net.onnx")
    peer = Peer(path)
    feed = peer.random_feed(np.random.default_rng(0))
    with gpu.serve(path, *flags()) as server:
        assert evaluate(server, peer, [feed, {"tokens": feed["tokens"] * 1e5}]) == "cpu"
        assert server.counts()["redone_positions"] == 1


def one_block():
    net = Transformer(Style(tokens=4, heads=1, width=8))
    net.output("out", net.block(net.embedded, "layer", is_norm_first=False))
    return net


@pytest.mark.release_only
@pytest.mark.parametrize(("experiment", "other"), [("attention", "norm"), ("norm", "attention")])
@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("garbage", "{} is not used for batches of 1: it "),
        ("refuse_launch", "{} is not used for batches of 1: cuLaunchKernel failed"),
        ("refuse", "the GPU refuses the experimental {} kernels"),
        ("costly", ""),
    ],
    ids=["wrong", "not launched", "refused", "slow"],
)
def test_an_experiment_that_fails_leaves_the_rest(gpu, experiment, other, setting, reason, tmp_path):
    gpu.set(ticks=1, **{setting: experiment})
    health, ran = serve_once(gpu, one_block(), tmp_path, mode="auto")
    assert health["fallback_reason"].startswith(reason.format(experiment)) if reason else not health["fallback_reason"]
    assert experiment not in ran and ran[other] == 1


@pytest.mark.parametrize(("mode", "buckets"), [("auto", BUCKETS), ("off", None)])
def test_faster_kernels_serve_only_when_asked_for(gpu, mode, buckets, tmp_path):
    gpu.set(ticks=1)
    used = serve_once(gpu, one_block(), tmp_path, mode=mode)[0]["gpu_kernels"]
    assert used.get("attention_32") == used.get("norm_runs") == buckets and ("matmul" in used) == (mode == "off")


def test_each_bucket_has_its_own_kernels(gpu, tmp_path):
    """The first two graphs are the standard ones, and the third is attention's trial for batches of 1."""
    gpu.set(garbage_graph=3)
    health, ran = serve_once(gpu, attention_alone(), tmp_path)
    assert (health["gpu_kernels"]["matmul"], health["gpu_kernels"]["attention_32"], ran["matmul"]) == ([1], [2], 2)


@pytest.mark.release_only
def test_lc0s_transformer_answers_as_lc0_does(gpu):
    records = json.loads(games.shared("lc0/random-attention-lc0.json").read_text())[:2]
    with gpu.serve(games.shared("lc0/random-attention.pb.gz"), *flags(max_batch=1)) as server:
        for record in records:
            gpu.events()
            reply = server.evaluate(**{key: record[key] for key in ("fen", "moves", "chess960")}, sparse=True)
            assert reply["backend"] == "cuda"
            priors = dict(zip(reply["action_names"], reply["priors"], strict=True))
            assert priors == pytest.approx(record["priors"], abs=0.01)
            assert_close(reply["value"], record["value"], 0.01)
    ran = launches(gpu.events())
    assert (ran["attention"], ran["norm"], ran["matmul"]) == (3, 14, 1)  # the product is the policy's


@pytest.mark.release_only
def test_katagos_transformer_answers_as_katago_does(gpu, tmp_path):
    record = min(go_records.load(games.shared("go/b7c96h3tfrs-katago.json")), key=lambda r: r["width"] * r["height"])
    path = shutil.copy(games.shared("go/b7c96h3tfrs-test5-cnorm.bin.gz"), tmp_path / "kata.bin.gz")
    board = {"rules": "go", "rows": record["height"], "columns": record["width"]}
    harness.write_manifest(tmp_path / "kata.json", board=board)
    with gpu.serve(path, *flags(max_batch=1)) as server:
        gpu.events()
        reply = server.evaluate(**go_records.request_for(record), sparse=True, ownership=True)
    differences = go_records.differences(record, reply)
    assert reply["backend"] == "cuda" and differences.pop("score") < 0.2 and max(differences.values()) < 0.01
    ran = launches(gpu.events())
    assert (ran["attention"], ran["two_products"], ran["norm"]) == (7, 28, 15) and "matmul" not in ran
