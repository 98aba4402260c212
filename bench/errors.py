"""How far each side's outputs are from ONNX Runtime's in FP32, on a network with one input."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import programs
from numpy.typing import NDArray
from peer_model import benched_tensors, write_for_peers
from peer_runtime import compile_for_openvino

POSITIONS = 64

Outputs = list[NDArray[Any]]


class Errors(NamedTuple):
    fp32: float
    fast: float
    openvino_default: float


def worst_error(expected: Outputs, got: Outputs) -> float:
    """Relative to the larger of 1 and an output's largest number. np.max keeps a NaN."""
    pairs = zip(expected, got, strict=True)
    return float(np.max([np.abs(np.reshape(b, a.shape) - a).max() / max(1, np.abs(a).max()) for a, b in pairs]))


def our_outputs(model: Path, names: list[str], inputs: NDArray[Any], precision: str, scratch: Path) -> Outputs:
    body = scratch / "positions.json"
    body.write_text(json.dumps({"positions": [{"input": row.ravel().tolist()} for row in inputs], "outputs": names}))
    reply = programs.output_of("boardeval", "eval", model, body, "--backend=cpu", f"--precision={precision}")
    results = json.loads(reply)["results"]
    return [np.array([result["outputs"][name] for result in results]) for name in names]


def measure(model: Path, scratch: Path) -> Errors:
    import onnxruntime

    report = programs.inspect(model)
    names = benched_tensors(report)
    cut = scratch / "errors.onnx"
    write_for_peers(model, report, POSITIONS, cut)
    (inputs,) = np.load(cut.with_suffix(".npz")).values()
    session = onnxruntime.InferenceSession(cut, providers=["CPUExecutionProvider"])
    expected = session.run(names, {session.get_inputs()[0].name: inputs})
    theirs = compile_for_openvino(cut, {})(inputs)
    return Errors(
        fp32=worst_error(expected, our_outputs(model, names, inputs, "fp32", scratch)),
        fast=worst_error(expected, our_outputs(model, names, inputs, "fast", scratch)),
        openvino_default=worst_error(expected, [theirs[name] for name in names]),
    )
