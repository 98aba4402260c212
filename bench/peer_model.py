"""A network as the peers get it: cut down to the work that `boardeval bench` does, with inputs like its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]


def benched_tensors(report: Any) -> list[str]:
    """From `boardeval inspect`: the heads and the memory, or with no head every output that is not sampled."""
    roles = report["roles"]
    names = [roles[head]["tensor"] for head in ("policy", "value") if roles[head]]
    names = names or [output["name"] for output in report["outputs"] if not output["sampled"]]
    return list(dict.fromkeys(names + [pair["output"] for pair in roles["memory"] or []]))


def operands(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from operands(inner)


def keep_only(model: onnx.ModelProto, outputs: list[str]) -> None:
    """ONNX Runtime runs every node of a file, whichever outputs it is asked for."""
    graph, needed = model.graph, set(outputs)
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(filter(None, operands(graph.node[index])))
    # A weight that is also listed as an input could be overridden, so it would not be folded.
    needed.difference_update(weight.name for weight in graph.initializer)
    inputs = [tensor for tensor in graph.input if tensor.name in needed]
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.extend(inputs)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    model.ir_version = max(model.ir_version, 4)  # the first in which a weight need not be an input


def fix_shapes(model: onnx.ModelProto, report: Any, batch: int) -> int:
    """Both runtimes are quickest with fixed shapes. Returns the positions in a run, which a file may dictate."""
    shapes = {tensor["name"]: tensor["shape"] for tensor in report["inputs"]}
    positions = 1
    for tensor in model.graph.input:
        dims, shape = tensor.type.tensor_type.shape.dim, shapes[tensor.name]
        if len(dims) > len(shape):
            positions = dims[0].dim_value if dims[0].dim_value > 0 else batch
            shape = [positions, *shape]
        for dim, size in zip(dims, shape, strict=True):
            dim.dim_value = size
    return positions


def random_feed(model: onnx.ModelProto, report: Any) -> Feed:
    """Zeros and ones, and a mask that allows every other action."""
    random, mask, feed = np.random.default_rng(0), report["roles"]["mask"], {}
    for tensor in model.graph.input:
        dims = [dim.dim_value for dim in tensor.type.tensor_type.shape.dim]
        numbers: NDArray[Any] = np.asarray(random.random(dims) < 0.3)
        if mask and mask["input"] == tensor.name:
            numbers = np.where(np.indices(dims)[-1] % 2, mask["illegal"], mask["legal"])
        feed[tensor.name] = numbers.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type))
    return feed


def write_for_peers(source: Path, report: Any, batch: int, target: Path) -> int:
    """Writes the network to `target`, and its inputs beside it as .npz. Returns the positions in a run."""
    model = onnx.load(source)
    keep_only(model, benched_tensors(report))
    positions = fix_shapes(model, report, batch)
    onnx.save(model, target)
    np.savez(target.with_suffix(".npz"), *random_feed(model, report).values())
    return positions
