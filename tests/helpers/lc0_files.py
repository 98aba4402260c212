"""Writes small lc0 files with random weights, in the layouts that lc0's published networks have had.

A message is a dict from field numbers, which model/import/lc0/lc0.proto names.
"""

from dataclasses import dataclass

import numpy as np

STEPS, FLOAT16, BFLOAT16, FLOAT32 = 1, 2, 3, 4
CLASSICAL, CONVOLUTION, ATTENTION = 1, 2, 3


def varint(number):
    if number < 128:
        return bytes([number])
    return bytes([number % 128 + 128]) + varint(number // 128)


def serialise(message):
    parts = []
    for field, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, np.generic):
                parts += [varint(8 * field + 5), value.tobytes()]
            elif isinstance(value, int):
                parts += [varint(8 * field), varint(value)]
            else:
                data = serialise(value) if isinstance(value, dict) else value
                parts += [varint(8 * field + 2), varint(len(data)), data]
    return b"".join(parts)


@dataclass
class Layout:
    stated: dict | None  # the file's Layout message, which the first files lack
    policy: int = CLASSICAL
    blocks: int = 0
    layers: int = 0
    policy_layers: int = 0
    has_excitation: bool = False
    has_old_norms: bool = False
    has_smolgen: bool = False
    has_gates: bool = False
    has_dense_embedding: bool = False
    has_several_heads: bool = False
    encoding: int = STEPS
    width: int = 8


LAYOUTS = {
    "unstated": Layout(None, blocks=2, has_old_norms=True),
    "excited": Layout({1: 1, 3: 2}, blocks=1, has_excitation=True),
    "convolutional": Layout({1: 133, 3: 4, 4: 2, 5: 2, 6: 1}, CONVOLUTION, blocks=2, has_excitation=True),
    "attention-policy": Layout(
        {1: 4, 3: 4, 4: 3, 5: 2, 6: 1, 7: 1}, ATTENTION, blocks=1, has_excitation=True, policy_layers=1
    ),
    "early-smolgen": Layout(
        {1: 1, 3: 4, 4: 3, 5: 2, 6: 1, 7: 1}, ATTENTION, layers=2, has_smolgen=True, has_gates=True
    ),
    "plain-attention": Layout({1: 2, 3: 6, 4: 3, 5: 1, 9: 6}, ATTENTION, layers=1, policy_layers=1, encoding=FLOAT16),
    "early-multi-head": Layout(
        {1: 3, 3: 134, 4: 3, 5: 2, 7: 1, 8: 4, 9: 8, 10: 1},
        ATTENTION,
        layers=1,
        has_smolgen=True,
        has_several_heads=True,
        encoding=BFLOAT16,
    ),
    "unmarked-multi-head": Layout(
        {1: 1, 3: 6, 4: 3, 5: 2, 6: 1, 7: 1, 8: 7},
        ATTENTION,
        layers=2,
        has_smolgen=True,
        has_gates=True,
        has_dense_embedding=True,
        has_several_heads=True,
        encoding=FLOAT32,
    ),
}


class Writer:
    def __init__(self, layout):
        self.layout, self.width = layout, layout.width
        self.random = np.random.RandomState(1)  # its sequence never changes

    def numbers(self, count, middle=0.0, spread=0.3):
        low, high = middle - spread, middle + spread
        steps = self.random.randint(0, 65536, count).astype("<u2")
        floats = (low + (high - low) * steps / 65535).astype("<f4")
        if self.layout.encoding == STEPS:
            return {1: np.float32(low), 2: np.float32(high), 3: steps.tobytes()}
        encoded = {FLOAT16: floats.astype("<f2"), BFLOAT16: floats.view("<u2")[1::2], FLOAT32: floats}
        return {3: encoded[self.layout.encoding].tobytes(), 4: self.layout.encoding}

    def matrix(self, inputs, outputs):
        return self.numbers(inputs * outputs, spread=2 / inputs**0.5)

    def dense(self, field, inputs, outputs):
        return {field: self.matrix(inputs, outputs), field + 1: self.numbers(outputs, 0.1)}

    def norm(self, field, width):
        return {field: self.numbers(width, 1), field + 1: self.numbers(width)}

    def pair(self, hidden, outputs):
        return self.dense(1, self.width, hidden) | self.dense(3, hidden, outputs)

    def convolution(self, inputs, outputs, side):
        message = {1: self.matrix(inputs * side * side, outputs), 3: self.numbers(outputs), 4: self.numbers(outputs, 1)}
        return message | ({2: self.numbers(outputs)} if self.layout.has_old_norms else self.norm(5, outputs))

    def block(self):
        message = {field: self.convolution(self.width, self.width, 3) for field in (1, 2)}
        return message | ({3: self.pair(3, 2 * self.width)} if self.layout.has_excitation else {})

    def layer(self):
        width, attention = self.width, {}
        for field in (1, 3, 5, 7):
            attention |= self.dense(field, width, width)
        if self.layout.has_smolgen:
            first = {1: self.matrix(width, 2)} | self.dense(2, 128, 5) | self.norm(4, 5)
            attention[9] = first | self.dense(6, 5, 4) | self.norm(8, 4)
        return {1: attention, 4: self.pair(6, width)} | self.norm(2, width) | self.norm(5, width)

    def body(self):
        layout, width = self.layout, self.width
        if layout.blocks:
            return {1: self.convolution(112, width, 3), 2: [self.block() for _ in range(layout.blocks)]}
        message = {27: [self.layer() for _ in range(layout.layers)], 28: 2}
        message |= self.dense(25, 112 + (2 if layout.has_dense_embedding else 64), width)
        if layout.has_dense_embedding:
            message |= self.dense(37, 64 * 12, 64 * 2) | self.norm(39, width)
            message |= {41: self.pair(6, width)} | self.norm(42, width)
        if layout.has_gates:
            message |= self.norm(33, 64 * width)
        if layout.has_smolgen:
            message[35] = self.matrix(2, 64 * 64)
        return message

    def policy(self):
        layout, width = self.layout, self.width
        if layout.policy == CLASSICAL:
            return {3: self.convolution(width, 2, 1)} | self.dense(4, 128, 1858)
        if layout.policy == CONVOLUTION:
            return {11: self.convolution(width, width, 3), 3: self.dense(1, 9 * width, 80)}
        if layout.has_several_heads:
            vanilla = self.dense(3, width, 6) | self.dense(5, width, 6) | {7: self.matrix(6, 4)}
            return {45: self.dense(1, width, width) | {3: vanilla}}
        message = self.dense(4, width, width) | self.dense(17, width, 6) | self.dense(19, width, 6)
        return message | {22: self.matrix(6, 4), 21: [self.layer() for _ in range(layout.policy_layers)], 24: 2}

    def summary(self, convolution, embedding, hidden, outputs):
        """A value or moves-left head, in those fields."""
        if self.layout.blocks:
            first = {convolution: self.convolution(self.width, 2, 1)}
        else:
            first = self.dense(embedding, self.width, 2)
        return first | self.dense(hidden, 128, 8) | self.dense(hidden + 2, 8, outputs)

    def file(self):
        stated = self.layout.stated or {}
        values = 3 if stated.get(5) == 2 else 1
        weights = self.body() | self.policy()
        if self.layout.has_several_heads:
            weights[44] = {1: self.summary(11, 1, 3, values)}
        else:
            weights |= self.summary(6, 29, 7, values)
        if stated.get(6):
            weights |= self.summary(12, 31, 13, 1) | {16: self.numbers(1, 5)}
        return {1: np.uint32(0x1C0), 4: {1: STEPS} | ({2: dict(stated)} if stated else {}), 10: weights}


def network(layout):
    return Writer(layout).file()
