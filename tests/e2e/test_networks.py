"""Whole networks against ONNX Runtime, on every backend."""

import subprocess
import sys

import harness
import numpy as np
import onnx
import pytest
from harness import BACKENDS, Peer, assert_agrees, assert_close, evaluate, inspect, refusal, write_manifest
from networks import STANDARD_TOWERS, Network, TowerShape, tower


def steps(path):
    return [step["step"] for step in inspect(path)["plan"]]


@pytest.mark.release_only
@pytest.mark.parametrize("name", STANDARD_TOWERS)
def test_standard_towers(name, tmp_path):
    assert_agrees(tower(STANDARD_TOWERS[name]).save(tmp_path / "net.onnx"), backends=["cpu", "blas"])


@pytest.mark.release_only
@pytest.mark.parametrize("backend", BACKENDS)
def test_published_networks(shared_nets, backend):
    models = sorted(shared_nets.glob("*.onnx"))
    command = [
        sys.executable,
        shared_nets.parent / "tools/agree.py",
        "--binary",
        harness.BINARY,
        "--backend",
        backend,
        *models,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f"{len(models)} of {len(models)} agree" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(("height", "width", "channels"), [(1, 1, 9), (2, 11, 17), (7, 7, 33), (25, 25, 11)])
@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
def test_odd_towers(height, width, channels, threads, tmp_path):
    net = tower(TowerShape((5, height, width), actions=13, depth=1, width=channels, gated=True))
    assert_agrees(net.save(tmp_path / "net.onnx"), "--threads", threads)


@pytest.mark.threads
@pytest.mark.parametrize("count", [1, 5])
def test_the_same_batch_gives_the_same_digits_whichever_threads_come(count, tmp_path):
    path = tower(TowerShape((8, 13, 13), actions=5, depth=1, width=32)).save(tmp_path / "net.onnx")
    planes = np.random.default_rng(1).integers(0, 2, (count, 8, 13, 13))
    line = harness.encode({"positions": [{"input": position} for position in planes]}) + b"\n"
    replies = harness.run("eval", path, "--threads=3", "--cache-mb=0", stdin=line * 20).stdout.splitlines()
    assert len(replies) == 20 and len(set(replies)) == 1 and "policy" in replies[0]


@pytest.mark.parametrize("reused", [False, True])
def test_part_of_a_large_second_input_is_transposed(reused, tmp_path):
    net = Network()
    first, planes = net.input("first", ["batch", 3]), net.input("planes", ["batch", 7, 15, 15])
    some = net.apply("Slice", planes, [2], [7], [1])
    net.output("y", net.apply("Conv", some, net.weights(4, 5, 5, 5)))
    net.output("z", net.apply("Neg", planes if reused else first))
    assert_agrees(net.save(tmp_path / "net.onnx"))


@pytest.mark.parametrize("before", ["nothing", "swap", "crop", "reshape", "second reader", "residual"])
def test_a_first_layer_without_padding_on_large_planes(before, tmp_path):
    """It reads the planes where they arrive, unless anything else stands between or needs the copy."""
    net = Network()
    x = planes = net.input("planes", ["batch", 4, 24, 24])
    if before == "swap":
        x = net.apply("Transpose", x, perm=[0, 1, 3, 2])
    elif before == "crop":
        x = net.apply("Slice", x, [1], [23], [3])
    elif before == "reshape":
        x = net.apply("Reshape", x, [0, 2, 36, 32])
    weights = net.weights(6, 2 if before == "reshape" else 4, 4, 4)
    y = net.apply("Conv", x, weights, strides=[2, 2])
    if before == "second reader":
        net.output("z", net.apply("Conv", planes, net.weights(3, 4, 2, 2)))
    elif before == "residual":
        y = net.apply("Add", y, net.input("other", ["batch", 6, 11, 11]))
    net.output("y", y)
    assert_agrees(net.save(tmp_path / "net.onnx"))


def test_the_portable_instruction_set(small):
    assert_agrees(small, "--isa", "portable", backends=["cpu"])


def test_batch_norm_residual_and_activation_fuse(small):
    plan = steps(small)
    assert plan[1:4] == ["conv 3x3 3->9 +bias relu", "conv 3x3 9->9 +bias relu", "conv 3x3 9->9 +bias"]
    assert plan[4:8] == ["mean", "dense 9->1 +bias relu", "dense 1->9 +bias sigmoid", "affine *scale +bias relu"]


@pytest.mark.parametrize("order", ["x gate half", "x half gate", "half gate x"])
@pytest.mark.parametrize(("divisor", "is_gelu"), [(2**0.5, True), (1.4, False)])
def test_spelled_out_gelu_is_recognised_in_any_order(tmp_path, order, divisor, is_gelu):
    net = Network()
    x = net.linear(net.input("x", ["batch", 8]), 8, 8)
    scaled = net.apply("Mul", 1 / divisor, x) if order.startswith("half") else net.apply("Div", x, divisor)
    factors = {"x": x, "half": 0.5, "gate": net.apply("Add", net.apply("Erf", scaled), 1.0)}
    first, second, third = map(factors.get, order.split())
    net.output("y", net.apply("Mul", net.apply("Mul", first, second), third))
    path = net.save(tmp_path / "net.onnx")
    assert_agrees(path)
    assert (steps(path) == ["dense 8->8 +bias gelu"]) == is_gelu


def test_spelled_out_activations_and_layer_norm_are_recognised(tmp_path):
    net = Network()
    x = net.linear(net.input("x", ["batch", 8]), 8, 8)
    x = net.linear(net.apply("Mul", net.apply("Sigmoid", x), x), 8, 8)
    x = net.linear(net.apply("Mul", x, net.apply("Tanh", net.apply("Softplus", x))), 8, 8)
    x = net.apply("Min", net.apply("Relu", x), 6.0)
    centred = net.apply("Sub", x, net.apply("ReduceMean", x, axes=[-1]))
    variance = net.apply("ReduceMean", net.apply("Pow", centred, 2.0), axes=[-1])
    net.output("y", net.apply("Div", centred, net.apply("Sqrt", net.apply("Add", variance, 1e-5))))
    path = net.save(tmp_path / "net.onnx")
    assert_agrees(path)
    assert steps(path) == ["dense 8->8 +bias silu", "dense 8->8 +bias mish", "dense 8->8 +bias clamp", "normalize"]


def test_fusion_leaves_shared_weights_and_exposed_tensors_alone(tmp_path):
    net = Network()
    x = net.input("x", ["batch", 8, 5, 5])
    shared = net.operand(net.weights(8, 8, 3, 3))
    first = net.apply("Conv", x, shared, pads=[1] * 4)
    net.output("exposed", first)
    scaled = net.apply("Mul", net.apply("Conv", net.apply("Relu", first), shared, pads=[1] * 4), net.weights(8, 1, 1))
    by_column = net.apply("Add", net.apply("Conv", scaled, shared, pads=[1] * 4), net.weights(5))
    net.output("y", net.apply("Mul", net.apply("Add", net.apply("Conv", by_column, shared, pads=[1] * 4), x), 0.5))
    assert_agrees(net.save(tmp_path / "net.onnx"))


def test_nhwc_needs_no_copies(tmp_path):
    net = Network()
    x = net.input("x", ["batch", 6, 7, 8])
    for _ in range(2):
        y = net.apply("Conv", net.apply("Transpose", x, perm=[0, 3, 1, 2]), net.weights(8, 8, 3, 3), pads=[1] * 4)
        y = net.apply("Add", net.apply("Transpose", y, perm=[0, 2, 3, 1]), net.weights(8))
        x = net.apply("Relu", net.apply("Add", x, y))
    net.output("y", net.linear(net.apply("Flatten", x), 336, 7))
    path = net.save(tmp_path / "net.onnx")
    assert_agrees(path)
    assert steps(path) == ["conv 3x3 8->8 +bias +residual relu"] * 2 + ["dense 336->7 +bias"]


@pytest.mark.parametrize(
    ("dims", "kernel", "attributes"),
    [
        ((6, 9, 8), (12, 2, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
        ((19, 9, 8), (19, 1, 5, 5), {"group": 19, "pads": [2, 2, 2, 2], "strides": [2, 1]}),
        ((4, 9, 8), (8, 1, 3, 3), {"group": 4}),
        ((9, 9, 8), (5, 9, 3, 3), {"dilations": [2, 3], "pads": [2, 0, 1, 3]}),
        ((9, 9, 8), (5, 9, 3, 3), {"pads": [2, 2, 2, 2]}),
        ((9, 6, 7), (5, 9, 6, 1), {}),
        ((3, 10, 9), (5, 3, 4, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ((9, 20), (7, 9, 3), {"pads": [1, 1], "strides": [2]}),
        ((8, 4, 4, 4), (9, 8, 3, 3, 3), {"pads": [1] * 6}),
    ],
)
def test_convolutions(dims, kernel, attributes, tmp_path):
    net = Network()
    net.output(
        "y",
        net.apply(
            "Conv", net.input("x", ["batch", *dims]), net.weights(*kernel), net.around(0, kernel[0]), **attributes
        ),
    )
    assert_agrees(net.save(tmp_path / "net.onnx"))


def test_a_u_net(tmp_path):
    net = Network()
    coarse = net.apply(
        "Conv", net.input("x", ["batch", 2, 8, 8]), net.weights(8, 2, 3, 3), strides=[2, 2], pads=[1] * 4
    )
    learned = net.apply(
        "ConvTranspose", coarse, net.weights(8, 4, 4, 4), net.around(0, 8), strides=[2, 2], pads=[1] * 4, group=2
    )
    repeated = net.apply(
        "Resize", coarse, "", [1.0, 1.0, 2.0, 2.0], nearest_mode="floor", coordinate_transformation_mode="asymmetric"
    )
    smooth = net.apply("Resize", coarse, "", "", [1, 8, 8, 8], mode="linear")
    net.output("y", net.apply("Sum", learned, repeated, smooth))
    assert_agrees(net.save(tmp_path / "net.onnx"))


def test_attention_over_cells(tmp_path):
    net = Network(opset=20)
    cells = net.apply("Conv", net.input("x", ["batch", 3, 4, 5]), net.weights(12, 3, 1, 1))
    cells = net.apply("Transpose", net.apply("Reshape", cells, [0, 12, -1]), perm=[0, 2, 1])
    normed = net.apply("LayerNormalization", cells, net.around(1, 12), net.around(0, 12))
    parts = net.apply_many(3, "Split", net.apply("MatMul", normed, net.weights(12, 36)), axis=-1, num_outputs=3)
    query, key, value = (net.apply("Reshape", part, [0, 20, 3, 4]) for part in parts)
    weights = net.apply("Softmax", net.apply("Einsum", query, key, equation="bihd,bjhd->bhij"))
    mixed = net.apply("MatMul", weights, net.apply("Transpose", value, perm=[0, 2, 1, 3]))
    mixed = net.apply("Reshape", net.apply("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 20, 12])
    net.output("y", net.apply("Gelu", net.apply("Add", cells, mixed)))
    assert_agrees(net.save(tmp_path / "net.onnx"))


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_over_a_sequence(operator, gates, tmp_path):
    net = Network()
    x = net.apply("Transpose", net.input("x", ["batch", 5, 6]), perm=[1, 0, 2])
    lengths = net.apply("Add", net.input("length", ["batch"], np.int32), np.int32(2))
    weights = [net.weights(2, gates * 4, size) * 3 for size in (6, 4)]
    extra = {"linear_before_reset": 1} if operator == "GRU" else {}
    outputs = net.apply_many(
        2, operator, x, *weights, net.weights(2, gates * 8), lengths, hidden_size=4, direction="bidirectional", **extra
    )
    net.output("all", outputs[0])
    net.output("last", outputs[1])
    assert_agrees(net.save(tmp_path / "net.onnx"))


def test_bitboards_keep_all_64_bits(tmp_path):
    net = Network(opset=18)
    boards = net.input("boards", ["batch", 2, 1], np.int64)
    bits = np.left_shift(1, np.arange(64))
    cells = net.apply("Not", net.apply("Equal", net.apply("BitwiseAnd", boards, bits), 0))
    net.output("y", net.linear(net.apply("Flatten", net.apply("Cast", cells, to=onnx.TensorProto.FLOAT)), 128, 5))
    unsigned = net.apply("Cast", boards, to=onnx.TensorProto.UINT64)
    shifted = net.apply("BitShift", unsigned, np.arange(64, dtype=np.uint64), direction="RIGHT")
    net.output("bits", net.apply("Cast", net.apply("Mod", shifted, np.uint64(2)), to=onnx.TensorProto.FLOAT))
    net.output("sum", net.apply("Add", boards, 1))
    path = net.save(tmp_path / "net.onnx")
    values = np.array([[[-(2**63) + 1], [2**63 - 2]], [[2**53 + 1], [-1]]])
    assert_agrees(path, feeds=[{"boards": value[None]} for value in values])
    for tensor in (values[0], harness.packed("i64", values[0])):
        assert evaluate(path, {"input": tensor})["outputs"]["sum"] == [-(2**63) + 2, 2**63 - 1]


def test_int8_int32_and_bool_inputs(tmp_path):
    net = Network()
    cells = net.input("cells", ["batch", 9], np.int8)
    embedded = net.apply("Gather", net.weights(3, 4), net.input("pieces", ["batch", 9], np.int32))
    chosen = net.apply("Where", net.input("flags", ["batch", 9], bool), net.apply("Cast", cells, to=1), 0.5)
    net.output("y", net.apply("Mul", embedded, net.apply("Unsqueeze", chosen, [2])))
    net.output("wrapped", net.apply("Mul", cells, np.int8(100)))
    path = net.save(tmp_path / "net.onnx")
    assert_agrees(path)
    good = {"cells": [0] * 9, "pieces": [0] * 9, "flags": [True] * 9}
    error = evaluate(path, {"inputs": good | {"cells": [0] * 8 + [128]}})["error"]
    assert error["message"] == "inputs.cells[8] is 128; expected a whole number from -128 to 127 (int8)"
    for backend in BACKENDS:
        body = {"positions": [{"inputs": good}, {"inputs": good | {"pieces": [3] * 9}}]}
        error = evaluate(path, body, "--backend", backend)["error"]
        assert (error["code"], error["index"]) == ("bad_index", 1)


def test_no_batch_axis(tmp_path):
    net = Network()
    x = net.apply("Conv", net.apply("Unsqueeze", net.input("x", [3, 3, 3]), [0]), net.weights(8, 3, 3, 3), pads=[1] * 4)
    flat = net.apply("Reshape", x, [72])
    net.output("policy", net.apply("MatMul", flat, net.weights(72, 9)))
    net.output("value", net.apply("Tanh", net.apply("MatMul", flat, net.weights(72) / 8)))
    path = net.save(tmp_path / "net.onnx")
    assert_agrees(path)
    assert inspect(path)["inputs"][0]["shape"] == [3, 3, 3]


def fixed_batch_network(batch, mixes=False):
    net = Network()
    x = net.apply("Relu", net.normed_conv(net.input("x", [batch, 3, 4, 4]), 3, 32))
    gate = net.apply(
        "Reshape",
        net.linear(net.apply("Reshape", net.apply("GlobalAveragePool", x), [batch, 32]), 32, 32),
        [batch, 32, 1, 1],
    )
    x = net.apply("Mul", x, net.apply("Expand", gate, [batch, 32, 4, 4]))
    x = net.apply("Concat", net.apply("Reshape", x, [batch, -1]), np.ones((batch, 2)), axis=1)
    if mixes:
        x = net.apply("Sub", x, net.apply("ReduceMean", x, axes=[0]))
    net.output("policy", net.linear(x, 514, 32))
    net.output("value", net.apply("Reshape", net.linear(x, 514, 1), [batch]))
    return net


@pytest.mark.parametrize("batch", [2, 32])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fixed_batch_takes_single_positions(batch, backend, tmp_path):
    path = fixed_batch_network(batch).save(tmp_path / "net.onnx")
    peer = Peer(path)
    feed = peer.random_feed(np.random.default_rng(0))
    expected = peer(feed)
    results = evaluate(
        path, {"positions": [{"input": x} for x in feed["x"]], "outputs": ["policy"]}, "--backend", backend
    )["results"]
    assert_close([result["outputs"]["policy"] for result in results], expected["policy"])
    assert_close([result["value"] for result in results], expected["value"])


def test_a_fixed_batch_whose_positions_mix_is_refused(tmp_path):
    path = fixed_batch_network(32, mixes=True).save(tmp_path / "net.onnx")
    assert "batch fixed at 32 that cannot be rewritten" in refusal(path)
    assert_agrees(write_manifest(path, batch_axis=False), backends=["cpu"])


def test_fp16_weights(tmp_path):
    model = harness.small_tower().model()
    for weights in model.graph.initializer:
        array = onnx.numpy_helper.to_array(weights)
        if array.dtype == np.float32:
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [f"half_{weights.name}"], [weights.name], to=1))
            weights.CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float16), f"half_{weights.name}"))
    onnx.save(model, tmp_path / "net.onnx")
    assert_agrees(tmp_path / "net.onnx")


def test_a_graph_wholly_in_fp16(tmp_path):
    net = Network()
    net.output("y", net.apply("MatMul", net.input("x", ["batch", 9], np.float16), net.weights(9, 4).astype(np.float16)))
    assert_agrees(net.save(tmp_path / "net.onnx"), tolerance=2e-3)


def test_external_data(tmp_path):
    onnx.save(
        harness.small_tower().model(),
        tmp_path / "net.onnx",
        save_as_external_data=True,
        location="net.data",
        size_threshold=100,
    )
    assert_agrees(tmp_path / "net.onnx")
    before = inspect(tmp_path / "net.onnx")["model_version"]
    (tmp_path / "net.data").write_bytes(bytes(4) + (tmp_path / "net.data").read_bytes()[4:])
    assert inspect(tmp_path / "net.onnx")["model_version"] != before


def test_a_constant_if_and_nodes_out_of_order(tmp_path):
    def branch(node):
        return onnx.helper.make_graph([node], "branch", [], [onnx.ValueInfoProto(name="chosen")])

    net = Network()
    x = net.linear(net.input("x", [1, 4]), 4, 1)
    is_one = net.apply("Equal", net.apply("Gather", net.apply("Shape", x), [1]), [1])
    squeeze = onnx.helper.make_node("Squeeze", [x, net.operand([1])], ["chosen"])
    net.output(
        "y",
        net.apply(
            "If",
            is_one,
            then_branch=branch(squeeze),
            else_branch=branch(onnx.helper.make_node("Hardmax", [x], ["chosen"])),
        ),
    )
    expected = Peer(path := net.save(tmp_path / "net.onnx"))
    net.graph.node.reverse()
    feed = expected.random_feed(np.random.default_rng(0))
    assert_close(evaluate(net.save(path), {"inputs": feed})["outputs"]["y"], expected(feed)["y"])


def test_free_sizes_and_constant_inputs_come_from_the_manifest(tmp_path):
    net = Network()
    x = net.apply("Conv", net.input("x", ["batch", 2, "height", "width"]), net.weights(1, 2, 3, 3), pads=[1] * 4)
    net.output("y", net.apply("Mul", x, net.input("komi", [1])))
    path = net.save(tmp_path / "net.onnx")
    assert '{"inputs": {"x": {"shape"' in refusal(path).replace('"format": 1, ', "")
    write_manifest(path, inputs={"x": {"shape": [2, 5, 4]}, "komi": {"constant": 7.5}})
    planes = np.random.default_rng(0).random((1, 2, 5, 4), np.float32)
    expected = Peer(path)({"x": planes, "komi": np.float32([7.5])})
    assert_close(evaluate(path, {"input": planes, "outputs": ["y"]})["outputs"]["y"], expected["y"])
