"""The networks that pack.py makes beside the towers."""

import math
from typing import NamedTuple

import harness
import numpy as np
from networks import Network, TowerShape
from random_graphs import Grower
from transformer_networks import Style, Transformer

SMALL_TOWER = TowerShape((3, 6, 7), actions=7, depth=1, width=9, gated=True)


class TransformerShape(NamedTuple):
    tokens: int
    features: int
    depth: int
    width: int
    heads: int
    moves_per_token: int


LARGE_NETWORKS = {
    "go19-20x256": TowerShape((17, 19, 19), actions=362, depth=20, width=256),
    "transformer-10x256": TransformerShape(tokens=64, features=112, depth=10, width=256, heads=8, moves_per_token=32),
}


def token_dense(net: Network, tokens: str, inputs: int, outputs: int, gain: float = 1) -> str:
    weights = gain * np.transpose(net.weights(outputs, inputs))
    return net.apply("Add", net.apply("MatMul", tokens, weights), net.around(0, outputs))


def encoder_layer(net: Network, tokens: str, shape: TransformerShape) -> str:
    width = shape.width
    head_width = width // shape.heads

    def by_head(order: list[int]) -> str:
        projected = token_dense(net, tokens, width, width)
        split = net.apply("Reshape", projected, [-1, shape.tokens, shape.heads, head_width])
        return net.apply("Transpose", split, perm=order)

    def add_and_normalise(trunk: str, branch: str) -> str:
        return net.apply(
            "LayerNormalization", net.apply("Add", trunk, branch), net.around(1, width), net.around(0, width)
        )

    scores = net.apply("MatMul", by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1]))
    attention = net.apply("Softmax", net.apply("Mul", scores, 1 / math.sqrt(head_width)))
    attended = net.apply("Transpose", net.apply("MatMul", attention, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    joined = net.apply("Reshape", attended, [-1, shape.tokens, width])

    # Weak branches keep the tokens apart. Otherwise random layers give every position the same answer.
    mixed = add_and_normalise(tokens, token_dense(net, joined, width, width, gain=0.3))
    hidden = net.apply("Relu", token_dense(net, mixed, width, 4 * width))
    return add_and_normalise(mixed, token_dense(net, hidden, 4 * width, width, gain=0.3))


def transformer(shape: TransformerShape) -> Network:
    net = Network()
    squares = net.input("squares", ["batch", shape.tokens, shape.features])
    tokens = token_dense(net, squares, shape.features, shape.width)
    for _ in range(shape.depth):
        tokens = encoder_layer(net, tokens, shape)
    net.output("policy", net.apply("Flatten", token_dense(net, tokens, shape.width, shape.moves_per_token)))
    summary = net.apply("ReduceMean", tokens, axes=[1], keepdims=0)
    net.output("value", net.apply("Tanh", net.linear(summary, shape.width, 1)))
    return net


def operators() -> Network:
    """Reaches the kernels that towers and transformers don't. Its sampled output is certain all the same."""
    net = Network(opset=17)
    planes = net.input("planes", [1, 4, 5, 6])
    grouped = net.apply("Conv", planes, net.weights(4, 1, 3, 3), pads=[1] * 4, group=4)
    net.output("pooled", net.apply("MaxPool", grouped, kernel_shape=[2, 2]))
    net.output("compared", net.apply("Where", net.apply("Greater", planes, 0.5), grouped, planes))
    net.output("best", net.apply("ReduceMax", grouped, axes=[2, 3]))

    row = net.apply("Flatten", grouped)
    shuffled = net.random.permutation(120)
    net.output("gathered", net.apply("Gather", row, shuffled, axis=1))
    net.output("scattered", net.apply("ScatterElements", np.zeros((1, 120)), shuffled[None], row, axis=1))

    noise = net.apply("RandomUniformLike", row)
    spread = net.apply("Sub", net.apply("ReduceMax", noise, axes=[1]), net.apply("ReduceMin", noise, axes=[1]))
    net.output("spread", net.apply("Round", spread))
    return net


def rotary() -> Network:
    """Has what lc0's and KataGo's transformers add: a computed bias, rotations, shared keys and RMS norms."""
    net = Transformer(Style(tokens=19, sharing=2, rotation="pairs", score_steps=("computed bias", "causal")))
    net.output("out", net.block(net.embedded, "rms", is_norm_first=True))
    return net


def strided() -> Network:
    """A layer that no tower takes, so that it stays with cuDNN and the epilogue."""
    net = Network()
    planes = net.input("planes", ["batch", 3, 6, 7])
    net.output("out", net.apply("Relu", net.apply("Conv", planes, net.weights(16, 3, 3, 3), strides=[2, 2])))
    return net


def small_networks() -> dict[str, Network]:
    attention = TransformerShape(tokens=42, features=16, depth=1, width=24, heads=2, moves_per_token=1)
    made = {"attention": transformer(attention), "rotary": rotary(), "strided": strided(), "operators": operators()}
    made["mask100000"] = harness.echo_network(100000)
    return made | {f"random{seed}": Grower(seed).grow(25) for seed in range(6)}
