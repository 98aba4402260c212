"""Passes test networks through ONNX Runtime's quantiser and optimiser, as their owners would."""

import harness
import numpy as np
import onnx
import onnxruntime
from networks import Network
from onnx import helper
from onnxruntime import quantization

ORT = "com.microsoft"


def save(net, path, functions=()):
    """With the types of its outputs, which the converters need, and with every domain that it uses."""
    model = net.model()
    model.functions.extend(functions)
    domains = {node.domain for node in model.graph.node} | {function.domain for function in functions}
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(domains - {""}))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def feeds(path, count=5, seed=1):
    """Of very different sizes, so that a scale shared by the batch would show."""
    peer, random = harness.Peer(path), np.random.default_rng(seed)
    return [
        {name: value * np.float32(0.5**index) if value.dtype == np.float32 else value for name, value in feed.items()}
        for index, feed in enumerate(peer.random_feed(random) for _ in range(count))
    ]


def optimise(source, level="EXTENDED"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    target = source.with_name(f"{source.stem}_optimised.onnx")
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)
    return target


# Without VNNI, ONNX Runtime's products of 8-bit weights saturate. With 7 bits it is exact everywhere.
def quantise_dynamic(source, **options):
    target = source.with_name("dynamic.onnx")
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=extra, **options)
    return target


def quantise_static(source, **options):
    class Reader(quantization.CalibrationDataReader):
        remaining = iter(feeds(source))

        def get_next(self):
            return next(self.remaining, None)

    target = source.with_name("static.onnx")
    quantization.quantize_static(source, target, Reader(), **({"reduce_range": True} | options))
    return target


def tower(batch="batch", opset=17, width=16):
    """Convolutions wide enough for Winograd, a residual, and dense heads."""
    net = Network(opset=opset)

    def conv(x, inputs, outputs, size=3):
        weights = net.weights(outputs, inputs, size, size)
        return net.apply("Conv", x, weights, net.around(0, outputs), pads=[size // 2] * 4)

    x = net.apply("Relu", conv(net.input("planes", [batch, 3, 6, 6]), 3, width))
    inner = net.apply("Relu", conv(x, width, width))
    x = net.apply("Relu", net.apply("Add", conv(inner, width, width), x))
    flat = net.apply("Flatten", net.apply("Relu", conv(x, width, 2, size=1)))
    hidden = net.apply("Relu", net.linear(flat, 72, 32))
    net.output("policy", net.apply("Add", net.apply("MatMul", hidden, net.weights(32, 7)), net.around(0, 7)))
    net.output("value", net.apply("Tanh", net.linear(hidden, 32, 1)))
    return net
