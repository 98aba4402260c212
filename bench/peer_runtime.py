"""Runs a file from peer_model.py in a general runtime. Each line of input is the seconds of a turn, and is
answered with the runs a second.

Usage: peer_runtime.py RUNTIME MODEL THREADS STREAMS

The threads are divided among the streams, which run side by side. Inputs and outputs are bound once, so a run
copies and allocates nothing in Python.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], object]


def onnxruntime_streams(model: Path, inputs: list[Any], threads: int, streams: int) -> list[Run]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    options.log_severity_level = 3

    def stream(session: Any) -> Run:
        binding = session.io_binding()
        for tensor, numbers in zip(session.get_inputs(), inputs, strict=True):
            binding.bind_cpu_input(tensor.name, numbers)
        for tensor in session.get_outputs():
            binding.bind_output(tensor.name)  # the first run allocates it, and the others reuse it
        return partial(session.run_with_iobinding, binding)

    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [stream(session) for _ in range(streams)]


def compile_for_openvino(model: Path, wanted: dict[str, Any]) -> Any:
    # Importing OpenVINO reports to its makers, unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    # By default it leaves out sibling threads, and so may use fewer than we do.
    compiled = openvino.Core().compile_model(model, "CPU", wanted | {"ENABLE_HYPER_THREADING": True})
    for name, value in wanted.items():
        found = compiled.get_property(name)
        if isinstance(found, openvino.Type):
            found = found.get_type_name()
        if found != value:
            raise RuntimeError(f"OpenVINO set {name} to {found}, not {value}")
    return compiled


def openvino_streams(
    precision: dict[str, str], model: Path, inputs: list[Any], threads: int, streams: int
) -> list[Run]:
    compiled = compile_for_openvino(model, precision | {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams})
    import openvino  # only now that its reports are off

    def stream() -> Run:
        request = compiled.create_infer_request()
        for index, numbers in enumerate(inputs):
            request.set_input_tensor(index, openvino.Tensor(numbers))
        return partial(request.infer, share_inputs=True, share_outputs=True, decode_strings=False)

    return [stream() for _ in range(streams)]


RUNTIMES: dict[str, Callable[[Path, list[Any], int, int], list[Run]]] = {
    "ORT": onnxruntime_streams,
    "OV": partial(openvino_streams, {"INFERENCE_PRECISION_HINT": "f32"}),
    "OV-default": partial(openvino_streams, {}),  # BF16, where the processor has it
}


def rate_of(run: Run, seconds: float) -> float:
    for duration in (seconds / 10, seconds):  # the first warms up
        runs, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < duration or runs == 0:
            run()
            runs += 1
        if elapsed >= seconds:  # a run that fills a turn gains nothing from warm caches
            break
    return runs / elapsed


def main(runtime: str, model: Path, threads: int, streams: int) -> None:
    runs = RUNTIMES[runtime](model, list(np.load(model.with_suffix(".npz")).values()), threads, streams)
    print("loaded", flush=True)
    with ThreadPoolExecutor(streams) as pool:
        for line in sys.stdin:
            print(sum(pool.map(partial(rate_of, seconds=float(line)), runs)), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
    except Exception as problem:  # each runtime has its own kinds
        sys.exit(" ".join(str(problem).split()))
