"""Files that ONNX Runtime's optimisers have saved."""

import harness
import numpy as np
import pytest
from converters import ORT, operators, optimise, save, tower
from harness import assert_agrees
from networks import Network

BLOCKED = "com.microsoft.nchwc"


def check(path, expected_operators):
    assert set(expected_operators.split()) <= operators(path)
    assert_agrees(path)


def test_fused_activations(tmp_path):
    net = Network()
    x = net.input("x", ["batch", 2, 4, 4])
    shared = [("Relu", {}), ("Tanh", {}), ("Sigmoid", {}), ("LeakyRelu", {"alpha": 0.3})]
    shared += [("HardSigmoid", {"alpha": 0.4, "beta": 0.3})]
    for name, attributes in shared:
        net.output(f"conv{name}", net.apply(name, net.apply("Conv", x, net.weights(2, 2, 3, 3)), **attributes))
    net.output("clipped", net.apply("Clip", net.apply("Conv", x, net.weights(2, 2, 3, 3)), -0.2, 0.4))
    flat = net.apply("Flatten", x)
    for name, attributes in [*shared, ("Elu", {"alpha": 0.5}), ("Selu", {"gamma": 2.0}), ("Softsign", {})]:
        net.output(f"dense{name}", net.apply(name, net.linear(flat, 32, 4), **attributes))
    check(optimise(save(net, tmp_path / "net.onnx")), "FusedConv FusedGemm")


def test_a_transformer_block(tmp_path):
    net = Network()
    x = net.input("x", ["batch", 5, 8])

    def dense(x):
        return net.apply("Add", net.apply("MatMul", x, net.weights(8, 8)), net.around(0, 8))

    scores = net.apply("Div", net.apply("MatMul", dense(x), net.apply("Transpose", dense(x), perm=[0, 2, 1])), 3.0)
    mixed = net.apply("Add", dense(net.apply("MatMul", net.apply("Softmax", scores), x)), x)
    inner = dense(net.apply("LayerNormalization", mixed, net.around(1, 8), net.around(0, 8)))
    gate = net.apply("Add", net.apply("Erf", net.apply("Div", inner, 2**0.5)), 1.0)
    y = dense(net.apply("Mul", net.apply("Mul", inner, gate), 0.5))
    net.output("y", net.apply("Mul", y, net.apply("Sigmoid", y)))
    check(optimise(save(net, tmp_path / "net.onnx")), "FusedMatMul QuickGelu")


def test_fused_operators_with_all_their_inputs(tmp_path):
    net = Network()
    x, y = (net.input(name, ["batch", 3, 8]) for name in "xy")
    image = net.apply("Unsqueeze", x, [1])
    scale, shift, bias = net.around(1, 8), net.around(0, 8), net.around(0, 8)
    turned = net.apply("Transpose", y, perm=[1, 0, 2])
    cases = [
        ("FusedConv", [image, net.weights(1, 1, 1, 1), [0.5], image], {"activation": "Relu"}),
        ("FusedMatMul", [x, y], {"transA": 1, "alpha": 0.5}),
        ("FusedMatMul", [turned, turned], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("TransposeMatMul", [x, y], {"transB": 1}),
        ("Gelu", [x], {}),
        ("BiasGelu", [x, bias], {}),
        ("FastGelu", [x, bias], {}),
        ("QuickGelu", [x], {}),
        ("SkipSimplifiedLayerNormalization", [x, y, scale, bias], {"epsilon": 0.1}),
        ("SimplifiedLayerNormalization", [x, scale], {"domain": ""}),
    ]
    for index, (name, operands, attributes) in enumerate(cases):
        net.output(f"y{index}", net.apply(name, *operands, **({"domain": ORT} | attributes)))
    normed, _, _, total = net.apply_many(4, "SkipLayerNormalization", x, y, scale, shift, bias, domain=ORT)
    net.output("normed", normed)
    net.output("total", total)
    assert_agrees(save(net, tmp_path / "net.onnx"))


def test_attention(tmp_path):
    net = Network()
    tokens = net.input("tokens", ["batch", 4], np.int32)
    tables, norm = [net.weights(rows, 8) for rows in (3, 4)], [net.around(1, 8), net.around(0, 8)]
    x, kept = net.apply_many(
        2, "EmbedLayerNormalization", tokens, "", *tables, "", *norm, np.int32([[1, 1, 1, 0]]), domain=ORT
    )
    projection, common = [net.weights(8, 24) * 3, net.around(0, 24)], {"num_heads": 2, "domain": ORT}
    masks = ["", kept, np.int32([3, 1]), np.int32([[1, 0, 1, 1]]), np.int32([np.tri(4).T])]
    for index, mask in enumerate(masks):
        net.output(f"masked{index}", net.apply("Attention", x, *projection, mask, **common))
    bias = net.weights(1, 2, 4, 4)
    net.output("uneven", net.apply("Attention", x, *projection, "", "", bias, qkv_hidden_sizes=[6, 6, 12], **common))
    past = net.weights(2, 1, 2, 3, 4)
    causal, present = net.apply_many(2, "Attention", x, *projection, "", past, unidirectional=1, scale=0.3, **common)
    net.output("causal", causal)
    net.output("present", present)
    other = net.input("other", ["batch", 4, 8])
    net.output("cross", net.apply("MultiHeadAttention", x, other, other, projection[1], masks[3], bias, **common))
    assert_agrees(save(net, tmp_path / "net.onnx"))


def test_the_highest_level(tmp_path):
    net = Network()
    x = net.apply("Relu", net.normed_conv(net.input("planes", ["batch", 20, 6, 6]), 20, 32))
    x = net.apply("Conv", x, net.weights(32, 1, 3, 3), group=32, pads=[1] * 4)
    gate = net.apply("Sigmoid", net.normed_conv(net.apply("GlobalAveragePool", x), 32, 32, size=1))
    x = net.apply("MaxPool", net.apply("Mul", x, gate), kernel_shape=[2, 2], strides=[2, 2])
    x = net.apply("Resize", net.normed_conv(x, 32, 16), "", [1.0, 1, 2, 2], mode="linear")
    net.output("y", net.normed_conv(x, 16, 3, size=1))
    for name, network in (("varied", net), ("tower", tower())):
        path = optimise(save(network, tmp_path / f"{name}.onnx"), "ALL")
        if "ReorderOutput" not in operators(path):
            pytest.skip("ONNX Runtime does not block channels on this processor")
        assert_agrees(path)


def blocked_conv(block, outputs):
    """One layer as a processor with that block would save it, and as it was."""
    plain, blocked = Network(), Network()
    filters = plain.weights(outputs, 16, 3, 3)
    plain.output("y", plain.apply("Conv", plain.input("x", ["batch", 16, 4, 4]), filters))
    padded = np.pad(filters, [(0, -outputs % block), (0, 0), (0, 0), (0, 0)])
    stored = padded.reshape(-1, block, 16 // block, block, 3, 3).transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)
    x = blocked.apply("ReorderInput", blocked.input("x", ["batch", 16, 4, 4]), domain=BLOCKED)
    y = blocked.apply("Conv", x, stored, domain=BLOCKED)
    blocked.output("y", blocked.apply("ReorderOutput", y, channels=outputs, domain=BLOCKED))
    return plain, blocked


@pytest.mark.parametrize("block", [8, 16])
def test_blocks_of_another_processor(block, tmp_path):
    plain, blocked = blocked_conv(block, outputs=5)
    peer = harness.Peer(save(plain, tmp_path / "plain.onnx"))
    feed = peer.random_feed(plain.random)
    reply = harness.evaluate(save(blocked, tmp_path / "net.onnx"), {"inputs": feed, "outputs": ["y"]})
    harness.assert_close(reply["outputs"]["y"], peer(feed)["y"])


@pytest.mark.parametrize("channels", [4, 8, 24, 32])
def test_pooling_and_upsampling_need_no_block(channels, tmp_path):
    plain, blocked = Network(), Network()
    x = plain.apply("MaxPool", plain.input("x", ["batch", channels, 4, 4]), kernel_shape=[2, 2])
    plain.output("y", plain.apply("Resize", x, "", [1.0, 1, 2, 2], mode="linear"))
    x = blocked.apply("ReorderInput", blocked.input("x", ["batch", channels, 4, 4]), domain=BLOCKED)
    x = blocked.apply("MaxPool", x, kernel_shape=[2, 2], domain=BLOCKED)
    upsampling = {"scales": [1, 1, 2, 2], "mode": "linear", "coordinate_transformation_mode": "half_pixel"}
    x = blocked.apply("Upsample", x, **upsampling, domain=BLOCKED)
    blocked.output("y", blocked.apply("ReorderOutput", x, channels=channels, domain=BLOCKED))
    peer = harness.Peer(save(plain, tmp_path / "plain.onnx"))
    feed = peer.random_feed(plain.random)
    reply = harness.evaluate(save(blocked, tmp_path / "net.onnx"), {"inputs": feed, "outputs": ["y"]})
    harness.assert_close(reply["outputs"]["y"], peer(feed)["y"])


def test_a_block_that_another_operator_would_see_is_not_guessed(tmp_path):
    net = Network()
    x = net.apply("ReorderInput", net.input("x", ["batch", 16, 4, 4]), domain=BLOCKED)
    x = net.apply("Mul", x, net.weights(1, 16, 4, 4))
    net.output("y", net.apply("ReorderOutput", x, channels=16, domain=BLOCKED))
    assert "ORT_ENABLE_EXTENDED" in harness.refusal(save(net, tmp_path / "net.onnx"))


def test_an_unknown_block_is_not_guessed(tmp_path):
    _, blocked = blocked_conv(8, outputs=16)
    assert "ORT_ENABLE_EXTENDED" in harness.refusal(save(blocked, tmp_path / "net.onnx"))
