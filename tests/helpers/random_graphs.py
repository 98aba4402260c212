"""Grows a random graph from a seed."""

import math

import numpy as np
from networks import Network


class Grower:
    """Each `add_` method takes a tensor with four axes and its shape, and returns another with its shape."""

    def __init__(self, seed):
        self.net = Network(seed)
        self.random = self.net.random
        shape = [1, *(self.pick([1, 2, 3, 4, 9]) for _ in range(3))]
        self.tensors = [(self.net.input("x", shape), shape)]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def grow(self, steps):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        moves += [self.add_conv, self.add_constant, self.add_partner, self.add_activation] * 2
        for _ in range(steps):
            tensor, shape = self.pick(moves)(*self.pick(self.tensors[-3:] + self.tensors[-1:] * 3))
            if math.prod(shape) < 3000:
                self.tensors.append((tensor, shape))
        for index, (tensor, _) in enumerate([self.tensors[-1], self.pick(self.tensors), self.pick(self.tensors)]):
            self.net.output(f"y{index}", tensor)
        return self.net

    def with_size(self, shape, axis, size):
        return [*shape[:axis], int(size), *shape[axis + 1 :]]

    def add_conv(self, x, shape):
        outputs, size = self.pick([shape[1], shape[1], 5, 17]), self.pick([1, 3])
        groups = self.pick([1, 1, math.gcd(outputs, shape[1])])
        weights = self.net.weights(outputs, shape[1] // groups, size, size)
        return self.net.apply("Conv", x, weights, pads=[size // 2] * 4, group=groups), self.with_size(shape, 1, outputs)

    def add_dense(self, x, shape):
        outputs = self.pick([shape[3], 3])
        return self.net.apply("MatMul", x, self.net.weights(outputs, shape[3]).T), self.with_size(shape, 3, outputs)

    def add_gram(self, x, shape):
        bounded = self.net.apply("Tanh", x)
        product = self.net.apply("MatMul", bounded, self.net.apply("Transpose", bounded, perm=[0, 1, 3, 2]))
        return product, self.with_size(shape, 3, shape[2])

    def combine(self, a, b):
        return self.net.apply(self.pick(["Add", "Add", "Mul", "Sub", "Max"]), *self.pick([(a, b), (b, a)]))

    def add_constant(self, x, shape):
        dims = self.pick([[], [shape[1], 1, 1], [shape[3]], shape, [self.pick([1, size]) for size in shape]])
        return self.combine(x, self.random.uniform(-1, 1, dims)), shape

    def add_partner(self, x, shape):
        fitting = [
            pair for pair in self.tensors if all(a == b or 1 in (a, b) for a, b in zip(shape, pair[1], strict=True))
        ]
        other, other_shape = self.pick(fitting)
        return self.combine(x, other), list(np.broadcast_shapes(shape, other_shape))

    def add_activation(self, x, shape):
        gate = self.net.apply(self.pick(["Relu", "Relu", "Sigmoid", "Tanh", "HardSigmoid", "Elu", "Abs"]), x)
        return self.pick([gate, gate, self.net.apply("Mul", x, gate)]), shape

    def add_transpose(self, x, shape):
        order = self.pick([[0, 2, 3, 1], [0, 3, 1, 2], self.random.permutation(4).tolist()])
        return self.net.apply("Transpose", x, perm=order), [shape[axis] for axis in order]

    def add_reshape(self, x, shape):
        target = self.pick([self.random.permutation(shape).tolist(), [*shape[:2], shape[2] * shape[3], 1]])
        return self.net.apply("Reshape", x, target), target

    def add_slice(self, x, shape):
        axis, step = self.pick(range(4)), self.pick([1, 2, -1])
        start = self.pick(range(shape[axis]))
        size = len(range(shape[axis])[start::step])
        return self.net.apply("Slice", x, [start], [step * 9999], [axis], [step]), self.with_size(shape, axis, size)

    def add_concat(self, x, shape):
        axis = self.pick(range(4))
        other, other_shape = self.pick(
            [pair for pair in self.tensors if self.with_size(pair[1], axis, shape[axis]) == shape]
        )
        return self.net.apply("Concat", x, other, axis=axis), self.with_size(
            shape, axis, shape[axis] + other_shape[axis]
        )

    def add_expand(self, x, shape):
        target = [size if size > 1 else self.pick([1, 3]) for size in shape]
        return self.net.apply("Expand", x, target), target

    def add_gather(self, x, shape):
        axis = self.pick(range(4))
        return self.net.apply(
            "Gather", x, self.random.integers(-shape[axis], shape[axis], 3), axis=axis
        ), self.with_size(shape, axis, 3)

    def add_reduce(self, x, shape):
        axes = self.pick([[2, 3], [1], [3], [0, 2], [1, 2]])
        reduced = self.net.apply(self.pick(["ReduceMean", "ReduceMax", "ReduceMin"]), x, axes=axes)
        return reduced, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def add_softmax(self, x, shape):
        return self.net.apply("Softmax", x, axis=self.pick(range(4))), shape

    def add_pooling(self, x, shape):
        return self.net.apply(self.pick(["MaxPool", "AveragePool"]), x, kernel_shape=[2, 3], pads=[1, 1, 0, 1]), shape
