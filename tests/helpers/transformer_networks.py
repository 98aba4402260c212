"""Attention and norms, written in the ways that exporters write them, and in some that must not be fused."""

import math
from dataclasses import dataclass

import numpy as np
from networks import Network

SCALINGS = ["scores", "divided", "queries", "both", "none"]
SCORE_STEPS = ["bias", "computed bias", "scaled bias", "causal", "filled", "kept", "halved"]
NORMS = ["layer", "bare layer", "rms", "rms by division", "rms with shift"]


@dataclass
class Style:
    tokens: int = 19
    heads: int = 2
    key_width: int = 8
    value_width: int = 8
    sharing: int = 1  # heads of queries for each of keys
    is_one_projection: bool = False
    rotation: str | None = None  # "pairs" or "halves"
    scaling: str = "scores"
    score_steps: tuple[str, ...] = ()
    guards_nans: bool = False
    folds_heads: bool = False  # into the batch axis, for the products alone
    width: int = 16


class Transformer(Network):
    """Takes one position, `tokens`."""

    def __init__(self, style, seed=0):
        super().__init__(seed)
        self.style = style
        self.tokens = self.input("tokens", [1, style.tokens, style.width])
        self.embedded = self.token_linear(self.tokens, style.width, style.width)

    def by_head(self, x, heads, width):
        return self.apply("Transpose", self.apply("Reshape", x, [1, -1, heads, width]), perm=[0, 2, 1, 3])

    def project(self, x, source):
        s = self.style
        shapes = [(s.heads * s.sharing, s.key_width), (s.heads, s.key_width), (s.heads, s.value_width)]
        widths = [math.prod(shape) for shape in shapes]
        if s.is_one_projection:
            parts = self.apply_many(3, "Split", self.token_linear(x, s.width, sum(widths)), widths, axis=2)
        else:
            parts = [self.token_linear(y, s.width, width) for y, width in zip([x, source, source], widths, strict=True)]
        return [self.by_head(part, *shape) for part, shape in zip(parts, shapes, strict=True)]

    def rotate(self, x):
        s = self.style
        half = s.key_width // 2
        angles = np.outer(np.arange(s.tokens), 0.7 ** np.arange(half))
        if s.rotation == "pairs":
            first, second = (self.apply("Slice", x, [start], [s.key_width], [3], [2]) for start in (0, 1))
            turned = [
                self.apply(sign, self.apply("Mul", first, a(angles)), self.apply("Mul", second, b(angles)))
                for sign, a, b in [("Sub", np.cos, np.sin), ("Add", np.sin, np.cos)]
            ]
            return self.apply("Concat", *turned, axis=3)
        first, second = self.apply_many(2, "Split", x, axis=3)
        swapped = self.apply("Concat", self.apply("Neg", second), first, axis=3)
        angles = np.tile(angles, 2)
        return self.apply("Add", self.apply("Mul", x, np.cos(angles)), self.apply("Mul", swapped, np.sin(angles)))

    def share(self, x, width):
        s = self.style
        repeated = self.apply("Expand", self.apply("Unsqueeze", x, [2]), [1, s.heads, s.sharing, 1, width])
        return self.apply("Reshape", repeated, [1, s.heads * s.sharing, -1, width])

    def multiply(self, a, b, a_dims, b_dims):
        if not self.style.folds_heads:
            return self.apply("MatMul", a, b)
        product = self.apply("MatMul", self.apply("Reshape", a, [-1, *a_dims]), self.apply("Reshape", b, [-1, *b_dims]))
        return self.apply("Unsqueeze", product, [0])

    def key_marks(self):
        """[1, 1, 1, keys], by the input."""
        first = self.apply("Slice", self.tokens, [0], [1], [2])
        return self.apply("Reshape", self.apply("Greater", first, -0.5), [1, 1, 1, -1])

    def change_scores(self, scores, step, x, keys):
        s = self.style
        heads = s.heads * s.sharing
        if step == "bias":
            return self.apply("Add", scores, self.random.standard_normal((heads, s.tokens, keys)))
        if step == "computed bias":
            return self.apply("Add", self.by_head(self.token_linear(x, s.width, heads * keys), heads, keys), scores)
        if step == "scaled bias":
            return self.apply("Add", self.apply("Mul", self.apply("Cast", self.key_marks(), to=1), -3.0), scores)
        if step == "causal":
            return self.apply("Where", np.tri(s.tokens, keys, dtype=bool), scores, -np.inf)
        if step == "filled":
            return self.apply("Where", self.key_marks(), -2.0, scores)
        if step == "kept":
            return self.apply("Where", self.key_marks(), scores, -1e9)
        if step == "capped":
            return self.apply("Tanh", scores)
        assert step == "halved"
        return self.apply("Mul", 0.5, scores)

    def attend(self, x, source=None, keys=None):
        """It leaves the softmax's output in `shares`."""
        s = self.style
        keys = keys or s.tokens
        q, k, v = self.project(x, source or x)
        if s.rotation:
            q, k = self.rotate(q), self.rotate(k)
        if s.sharing > 1:
            k, v = self.share(k, s.key_width), self.share(v, s.value_width)
        k = self.apply("Transpose", k, perm=[0, 1, 3, 2])

        scale = 2 / math.sqrt(s.key_width)
        if s.scaling == "queries":
            q = self.apply("Mul", q, scale)
        elif s.scaling == "both":
            q, k = (self.apply("Mul", y, math.sqrt(scale)) for y in (q, k))
        scores = self.multiply(q, k, [s.tokens, s.key_width], [s.key_width, keys])
        if s.scaling == "scores":
            scores = self.apply("Mul", scores, scale)
        elif s.scaling == "divided":
            scores = self.apply("Div", scores, 1 / scale)
        for step in s.score_steps:
            scores = self.change_scores(scores, step, x, keys)

        self.shares = self.apply("Softmax", scores, axis=-1)
        if s.guards_nans:
            self.shares = self.apply("Where", self.apply("IsNaN", self.shares), 0.0, self.shares)
        mixed = self.multiply(self.shares, v, [s.tokens, keys], [keys, s.value_width])
        joined = self.apply("Reshape", self.apply("Transpose", mixed, perm=[0, 2, 1, 3]), [1, s.tokens, -1])
        return self.token_linear(joined, s.heads * s.sharing * s.value_width, s.width)

    def norm(self, x, kind):
        width = self.style.width
        gains, shifts = self.random.uniform(0.5, 1.5, width), self.random.uniform(-1, 1, width)
        if kind == "layer":
            return self.apply("LayerNormalization", x, gains, shifts, epsilon=0.05)
        if kind == "bare layer":
            return self.apply("LayerNormalization", x, np.ones(width))
        root = self.apply(
            "Sqrt", self.apply("Add", self.apply("ReduceMean", self.apply("Pow", x, 2.0), axes=[-1]), 0.05)
        )
        if kind == "rms by division":
            return self.apply("Mul", gains, self.apply("Div", x, root))
        scaled = self.apply("Mul", self.apply("Mul", x, self.apply("Reciprocal", root)), gains)
        return self.apply("Relu", self.apply("Add", scaled, shifts)) if kind == "rms with shift" else scaled

    def block(self, x, norm, is_norm_first):
        if is_norm_first:
            return self.apply("Add", x, self.attend(self.norm(x, norm)))
        return self.norm(self.apply("Add", self.apply("Mul", x, 1.2), self.attend(x)), norm)


def random_transformer(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    style = Style(
        tokens=pick([2, 9, 16, 42, 65, 81]),
        heads=pick([1, 2, 3]),
        key_width=pick([2, 8, 12, 16, 40]),
        value_width=pick([1, 8, 12, 16, 72]),
        sharing=pick([1, 1, 2]),
        is_one_projection=pick([False, True]),
        rotation=pick([None, None, "pairs", "halves"]),
        scaling=pick(SCALINGS[:-1]),
        score_steps=tuple(pick(SCORE_STEPS) for _ in range(random.integers(4))),
        guards_nans=pick([False, True]),
        folds_heads=pick([False, True]),
        width=pick([8, 13, 24]),
    )
    net = Transformer(style, seed)
    x = net.embedded
    for depth in range(2):
        x = net.block(x, pick(NORMS), pick([False, True]))
        if depth == 1 or pick([False, True]):
            net.output(f"out{depth}", x)
    return net
