"""What the loader makes of a network's inputs and outputs, with and without a manifest."""

import json

import harness
import jsonschema
import numpy as np
import onnx
import pytest
from harness import Peer, Server, assert_close, evaluate, inspect, masked_softmax, refusal, write_manifest
from networks import Network

SCHEMA = json.loads((harness.ROOT / "docs/manifest.schema.json").read_text())
X = np.float32([[0.5, -1, 2, 200, 0.25, 1]])


@pytest.fixture
def save(tmp_path):
    """Saves a network with the input X and, for each output, a function of (net, x)."""

    def saved(manifest=None, **outputs):
        net = Network()
        x = net.input("x", ["batch", 6])
        for name, make in outputs.items():
            net.output(name, make(net, x))
        path = net.save(tmp_path / "net.onnx")
        if manifest:
            jsonschema.validate({"format": 1} | manifest, SCHEMA)
            write_manifest(path, **manifest)
        return path

    return saved


def first(count, *operators):
    def make(net, x):
        x = net.apply("Slice", x, [0], [count], [1])
        for operator in operators:
            x = net.apply(operator, x)
        return x

    return make


def spelled_softmax(net, x):
    powers = net.apply("Exp", net.apply("Sub", x, net.apply("ReduceMax", x, axes=[1])))
    return net.apply("Div", powers, net.apply("ReduceSum", powers, [1]))


@pytest.mark.parametrize(
    "head",
    [
        first(6, "Neg", "Neg"),
        first(6, "Softmax"),
        first(6, "LogSoftmax"),
        first(6, "Softmax", "Log"),
        first(6, "LogSoftmax", "Exp"),
        spelled_softmax,
    ],
)
@pytest.mark.parametrize("name", ["policy", "ActionProbs"])
def test_the_mask_comes_before_a_final_softmax(save, head, name):
    """Beside the illegal logit of 200, the graph's own probabilities are all 0."""
    reply = evaluate(save(**{name: head}), {"input": X, "legal": [0, 2, 5]})
    assert_close(reply["policy"], masked_softmax(X[0], [0, 2, 5]))


def test_probabilities_are_recognised_behind_a_mask(save):
    path = save(pi=lambda net, x: net.apply("Mul", [1.0, 1.0, 0.0], first(3, "Softmax")(net, x)))
    assert_close(evaluate(path, {"input": X})["policy"], masked_softmax([0.5, -1, 2], [0, 1]))


def test_one_output_can_hold_both_heads(save):
    manifest = {"policy": {"tensor": "y", "slice": [0, 3]}, "value": {"tensor": "y", "indices": [5, 0, 4]}}
    path = save(manifest, y=first(6, "Neg"))
    reply = evaluate(path, {"input": X})
    assert_close([*reply["policy"], *reply["wdl"]], [*masked_softmax(-X[0, :3]), *masked_softmax(-X[0, [5, 0, 4]])])
    assert inspect(path)["manifest"]["value"]["indices"] == [5, 0, 4]


def test_probabilities_are_recognised_by_their_sum(save):
    path = save(pi=lambda net, x: net.apply("MatMul", first(3, "Softmax")(net, x), np.eye(3)[::-1]))
    assert_close(evaluate(path, {"input": X, "legal": [0, 1]})["policy"], masked_softmax([2, -1, 0.5], [0, 1]))
    assert "sums to 1" in inspect(path)["notes"][0]


@pytest.mark.parametrize(
    "outputs",
    [
        {"wdl": first(3)},
        {"value": first(3, "Softmax")},
        {"value_logits": first(3)},
        {"value": first(1), "wdl": first(3, "LogSoftmax")},
    ],
)
def test_win_draw_loss(save, outputs):
    reply = evaluate(save(**outputs), {"input": X})
    wdl = masked_softmax(X[0, :3])
    assert_close([*reply["wdl"], reply["value"]], [*wdl, wdl[0] - wdl[2]])
    assert "policy" not in reply


def test_one_value_for_each_player(save):
    path = save(values=first(3, "Tanh"))
    assert "value" not in evaluate(path, {"input": X})
    reply = evaluate(path, {"input": X, "to_move": 1})
    assert_close([*reply["values"], reply["value"]], np.tanh([0.5, -1, 2, -1]))
    assert "from 0 to 2" in evaluate(path, {"input": X, "to_move": 3})["error"]["message"]


def test_unnamed_heads_are_found_by_shape_and_never_silently(save):
    report = inspect(save(output_0=first(1, "Tanh"), output_1=first(5)))
    assert (report["roles"]["value"]["tensor"], report["roles"]["policy"]["tensor"]) == ("output_0", "output_1")
    assert len(report["notes"]) == 2


def test_auxiliary_heads_are_passed_over(save):
    report = inspect(save(opponent_policy=first(5), score_value=first(1), policy=first(4), value=first(1, "Tanh")))
    assert (report["roles"]["policy"]["tensor"], report["roles"]["value"]["tensor"], report["notes"]) == (
        "policy",
        "value",
        [],
    )


def test_an_ambiguous_network_serves_outputs_and_suggests_a_manifest(save):
    path = save(policy_a=first(5), policy_b=first(4))
    assert evaluate(path, {"input": X})["outputs"] == {"policy_a": X[0, :5].tolist(), "policy_b": X[0, :4].tolist()}
    assert "no policy to mask" in evaluate(path, {"input": X, "legal": [0]})["error"]["message"]
    text = harness.run("inspect", path).stdout
    assert 'could not tell whether "policy_a" or "policy_b"' in text
    path.with_suffix(".json").write_text(text[text.index("{") :])
    assert len(evaluate(path, {"input": X})["policy"]) == 5


def test_the_manifest_gives_inner_tensors_branches_range_and_view(save):
    manifest = {
        "policy": {"tensor": "slice_0:0", "branches": [2, 3]},
        "value": {"tensor": "b", "range": [0, 2], "view": 0},
    }
    path = save(manifest, a=first(5, "Sign"), b=first(1))
    reply = evaluate(path, {"input": X, "legal": [0, 1, 2, 4], "to_move": 1})
    assert_close(reply["policy"], [*masked_softmax([0.5, -1]), *masked_softmax([2, 200, 0.25], [0, 2])])
    assert reply["value"] == 0.5
    reply = evaluate(path, {"input": X, "top_k": 1, "to_move": 0})
    assert (reply["actions"], reply["value"]) == ([0, 3], -0.5)
    assert evaluate(path, {"input": X})["error"]["code"] == "missing_field"


def test_stated_kinds_and_absent_heads(save):
    manifest = {"policy": {"tensor": "a", "kind": "probabilities"}, "value": {"tensor": "b", "kind": "wdl", "view": 1}}
    reply = evaluate(save(manifest, a=first(3, "Abs"), b=first(3, "Abs")), {"input": X, "legal": [0, 2], "to_move": 0})
    assert (reply["policy"], reply["wdl"], reply["value"]) == ([0.2, 0, 0.8], [2, 1, 0.5], 1.5)
    assert "policy" not in evaluate(save({"policy": False}, policy=first(4), value=first(1)), {"input": X})


def test_a_manifest_reads_the_same_however_it_was_saved(save):
    path = save({"policy": {"tensor": "a"}}, a=first(4))
    clean = evaluate(path, {"input": X})
    path.with_suffix(".json").write_bytes(b'\xef\xbb\xbf{\r\n "policy": {"tensor": "a"},\r\n "format": 1\r\n}\r\n')
    assert evaluate(path, {"input": X}) == clean
    path.with_suffix(".json").unlink()
    assert evaluate(path, {"input": X})["model_version"] != clean["model_version"]


@pytest.mark.parametrize(
    ("manifest", "message", "schema_sees_it"),
    [
        ({"polcy": {"tensor": "a"}}, 'unknown field "polcy"; did you mean "policy"?', True),
        ({"policy": {"tensr": "a"}}, 'unknown field "policy.tensr"; did you mean "tensor"?', True),
        ({"policy": {"tensor": "a", "kind": "logit"}}, 'did you mean "logits"?', True),
        ({"policy": "a"}, "expected an object", True),
        ({"format": 2}, "needs a later boardeval", True),
        ({"format": None}, "format is missing", True),
        ({"value": {"tensor": "a", "view": "white"}}, 'expected "mover"', True),
        ({"memory": [{"input": "x"}]}, "memory[0].output is missing", True),
        ({"policy": {"tensor": "a", "slice": [2, 9]}}, 'policy.slice of "a"', False),
        ({"value": {"tensor": "a", "indices": [4]}}, "index 4 is out of range", False),
        ({"policy": {"tensor": "aa"}}, 'did you mean "a"?', False),
        ({"policy": {"tensor": "a", "branches": [2, 3]}}, "add up to 5", False),
        ({"value": {"tensor": "a", "kind": "wdl"}}, "has 4 numbers", False),
        ({"policy": {"tensor": "a"}, "mask": {"input": "x"}}, "has 6 numbers, but the policy has 4", False),
        ({"memory": [{"input": "x", "output": "a"}]}, "different sizes", False),
        ({"inputs": {"y": {"constant": 0}}}, "which is no input", False),
        ({"inputs": {"x": {"shape": [7]}}}, "does not fit", False),
    ],
)
def test_bad_manifests(save, manifest, message, schema_sees_it):
    assert message in refusal(write_manifest(save(a=first(4)), **manifest))
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid({"format": 1} | manifest) != schema_sees_it


@pytest.mark.parametrize(
    ("name", "dtype", "legal_is"),
    [("action_masks", np.float32, 1), ("legal_moves", bool, 1), ("mask", bool, 0), ("illegal", np.int8, 0)],
)
def test_legal_feeds_the_graphs_own_mask(name, dtype, legal_is, tmp_path):
    net = Network()
    x, flags = net.input("x", ["batch", 6]), net.apply("Cast", net.input(name, ["batch", 6], dtype), to=9)
    logits = net.apply("Where", flags, *([x, -1e8] if legal_is else [-np.inf, x]))
    net.output("policy", logits)
    net.output("value", net.apply("ReduceMax", logits, axes=[1]))
    path = net.save(tmp_path / "net.onnx")
    own = (np.isin(range(6), [0, 2]) == legal_is).astype(dtype)
    expected = Peer(path)({"x": X, name: own[None]})
    for fields in (
        {"input": X, "legal": [0, 2]},
        {"input": X, "mask": [1, 0, 1, 0, 0, 0]},
        {"inputs": {"x": X, name: own}},
    ):
        reply = evaluate(path, fields)
        assert_close(
            [*reply["policy"], reply["value"]], [*masked_softmax(expected["policy"], [0, 2]), *expected["value"]]
        )
    assert evaluate(path, {"input": X})["value"] == 200
    assert evaluate(path, {"inputs": {"x": X, name: own}, "legal": [0]})["error"]["code"] == "conflicting_fields"


def test_an_unused_state_needs_no_value(tmp_path):
    net = Network()
    net.output("logits", net.apply("Neg", net.input("obs", ["batch", 6])))
    net.output("state_outs", net.input("state_ins", ["batch"]))
    reply = evaluate(net.save(tmp_path / "net.onnx"), {"input": X})
    assert_close(reply["policy"], masked_softmax(-X[0]))
    assert "memory" not in reply


def test_sampled_branches_give_a_policy_and_fresh_samples(tmp_path):
    net = Network()
    x = net.input("obs_0", ["batch", 6])
    branches = net.apply_many(2, "Split", x, [2, 4], axis=1)
    samples = [net.apply("Multinomial", net.apply("Log", net.apply("Softmax", branch)), dtype=7) for branch in branches]
    net.output("discrete_actions", net.apply("Concat", *samples, axis=1))
    net.output("continuous_actions", net.apply("RandomNormalLike", x, mean=3.0, scale=2.0))
    net.output("noise", net.apply("RandomUniformLike", x, low=-1.0, high=3.0))
    logits = [0.5, -1, 2, 0, 0.25, 1]
    policy = [*masked_softmax(logits[:2]), *masked_softmax(logits[2:])]
    with Server(net.save(tmp_path / "net.onnx")) as server:
        assert server.get("/models/net")["branches"] == [2, 4]
        assert_close(server.evaluate(input=logits)["policy"], policy)
        body = {"positions": [{"input": logits}] * 4000, "outputs": ["discrete_actions", "continuous_actions", "noise"]}
        results = server.evaluate(**body)["results"]
        assert server.evaluate(**body)["results"] != results
    actions, normal, uniform = (np.array([result["outputs"][name] for result in results]) for name in body["outputs"])
    # Each bound is over six standard errors.
    assert_close(np.bincount((actions + np.array([0, 2])).ravel()) / 4000, policy, 0.05)
    np.testing.assert_allclose(
        [normal.mean(), normal.std(), uniform.mean(), uniform.std()], [3, 2, 1, 4 / 12**0.5], atol=0.09
    )


@pytest.mark.release_only
def test_the_printed_manifest_keeps_every_published_networks_roles(shared_nets, tmp_path):
    for model in shared_nets.glob("*.onnx"):
        report = inspect(model)
        jsonschema.validate(report["manifest"], SCHEMA)
        (tmp_path / model.name).symlink_to(model)
        again = inspect(write_manifest(tmp_path / model.name, **report["manifest"]))
        assert all(again["roles"][role] == found for role, found in report["roles"].items() if found)


@pytest.mark.parametrize(
    ("name", "branches"), [("sorter-mlagents-attention", [3, 3, 3]), ("gridfood-mlagents-hybrid", [2])]
)
def test_stock_ml_agents_policies(shared_nets, name, branches):
    path = shared_nets / f"{name}.onnx"
    softmaxes = [node.output[0] for node in onnx.load(path).graph.node if node.op_type == "Softmax"][-len(branches) :]
    peer = Peer(path, inner=softmaxes)
    feed = peer.random_feed(np.random.default_rng(0))
    mask = np.float32([np.arange(sum(branches)) % 4 != 1])
    expected = peer(feed | {"action_masks": mask})
    del feed["action_masks"]
    reply = evaluate(path, {"inputs": feed, "mask": mask})
    assert inspect(path)["branches"] == branches
    assert_close(reply["policy"], np.concatenate([expected[softmax] for softmax in softmaxes]))
