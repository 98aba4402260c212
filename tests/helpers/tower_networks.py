"""Networks whose towers are built in all the ways that the GPU's tower must take, or leave alone."""

import networks
import numpy as np

ACTIVATIONS = ["Relu", "Relu", "Relu", "Silu", "Mish", "Tanh", "LeakyRelu", "Sigmoid"]


class Towers(networks.Network):
    def __init__(self, rows, columns, seed=0):
        super().__init__(seed, opset=18)
        self.rows, self.columns = rows, columns

    def planes(self, count, name="planes"):
        return self.input(name, ["batch", count, self.rows, self.columns])

    def conv(self, x, inputs, outputs, size=3, dilation=1, group=1):
        weights = self.weights(outputs, inputs // group, size, size)
        window = {"pads": [size // 2 * dilation] * 4, "dilations": [dilation] * 2, "group": group}
        return self.apply("Conv", x, weights, self.around(0, outputs), **window)

    def activate(self, x, kind="Relu"):
        return self.apply("Mul", x, self.apply("Sigmoid", x)) if kind == "Silu" else self.apply(kind, x)

    def norm(self, x, width):
        scale, shift = (self.random.uniform(low, low + 1, width) for low in (0.5, -0.5))
        return self.apply("BatchNormalization", x, scale, shift, self.around(0, width), self.around(1, width))

    def means(self, x):
        return self.apply("Flatten", self.apply("GlobalAveragePool", x))

    def squeeze_excite(self, x, width, style):
        """lc0's also shifts, and another export may give the shift first."""
        hidden = self.activate(self.linear(self.means(x), width, 5))
        excited = self.apply("Unsqueeze", self.linear(hidden, 5, width if style == "plain" else 2 * width), [2, 3])
        if style == "plain":
            return self.apply("Mul", x, self.apply("Sigmoid", excited))
        halves = self.apply_many(2, "Split", excited, axis=1, num_outputs=2)
        gate, shift = halves if style == "lc0" else reversed(halves)
        return self.apply("Add", self.apply("Mul", self.apply("Sigmoid", gate), x), shift)

    def block(self, trunk, width, gating=None, activation="Relu"):
        branch = self.conv(self.activate(self.conv(trunk, width, width), activation), width, width)
        if gating:
            branch = self.squeeze_excite(branch, width, gating)
        return self.activate(self.apply("Add", trunk, branch), activation)

    def pre_activation_block(self, trunk, width, activation="Relu"):
        branch = self.conv(self.activate(self.norm(trunk, width), activation), width, width)
        return self.apply("Add", trunk, self.conv(self.activate(self.norm(branch, width), activation), width, width))

    def pooling_block(self, trunk, width):
        """KataGo's, in which the means of one branch shift the other."""
        narrow, rest = width // 3, width - width // 3
        x = self.activate(self.norm(trunk, width))
        branch = self.conv(x, width, rest)
        pooled = self.means(self.activate(self.conv(x, width, narrow)))
        branch = self.apply("Add", branch, self.apply("Unsqueeze", self.linear(pooled, narrow, rest), [2, 3]))
        return self.apply("Add", trunk, self.conv(self.activate(self.norm(branch, rest)), rest, width))

    def expose(self, name, x):
        """Every number of x, by way of a step that no tower takes."""
        self.output(name, self.apply("MaxPool", x, kernel_shape=[1, 2]))


def add_random_step(net, values, width):
    """`values` are the tensors of that width so far. Returns the next."""
    random = net.random
    x, earlier = values[-1], str(random.choice(values))
    activation = str(random.choice(ACTIVATIONS))
    other = int(random.integers(width // 3, 2 * width))
    steps = [
        lambda: net.block(x, width, random.choice([None, "plain", "lc0", "reversed"]), activation),
        lambda: net.block(x, width, None, activation),
        lambda: net.pre_activation_block(x, width, activation),
        lambda: net.pooling_block(x, width),
        lambda: net.activate(net.conv(x, width, width, int(random.choice([1, 3, 5, 7]))), activation),
        lambda: net.apply("Add", earlier, net.conv(net.activate(net.conv(x, width, other, 1)), other, width)),
        lambda: net.activate(net.apply("Add", x, net.conv(earlier, width, width)), activation),
        lambda: net.apply("Mul", net.apply("Add", x, earlier), 0.5),
        lambda: net.apply("Sub", net.around(0, width).reshape(width, 1, 1), x),
        lambda: net.apply("Mul", x, random.uniform(0.5, 1, (net.rows, net.columns))),
        lambda: net.apply("Add", x, random.uniform(-1, 1, net.columns)),
        lambda: net.apply("Mul", x, net.apply("Sigmoid", earlier)),
        lambda: net.apply("Transpose", x, perm=[0, 1, 3, 2] if net.rows == net.columns else [0, 1, 2, 3]),
        lambda: net.apply("Mul", x, net.apply("Slice", net.apply("Tanh", earlier), [1], [2], [1])),
        lambda: net.apply("Add", x, net.apply("Slice", earlier, [2], [3], [1])),
        lambda: net.apply("Add", x, net.apply("GlobalAveragePool", earlier)),
        lambda: net.conv(x, width, width, dilation=2),
        lambda: net.conv(x, width, width, group=width),
        lambda: net.squeeze_excite(x, width, "lc0"),
    ]
    return steps[random.integers(len(steps))]()


def random_tower(seed):
    """It starts with a plain block, so that it has a tower. The board may be as wide as the tower, to confuse axes."""
    random = np.random.default_rng(seed)
    width = int(random.choice([6, 8, 20, 32, 40]))
    rows = int(random.integers(1, 7))
    net = Towers(rows, int(random.choice([max(rows, 2), 3, 6])), seed)
    planes = int(random.choice([1, 3, 8, 40]))
    values = [net.block(net.activate(net.conv(net.planes(planes), planes, width)), width)]
    for _ in range(8):
        values.append(add_random_step(net, values, width))
    net.expose("out", values[-1])
    if seed % 3 == 0:
        net.output("inner", str(random.choice(values[1:])))
    return net
