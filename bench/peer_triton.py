"""A model for Triton's Python backend, the only one that nvidia-pytriton carries: one ONNX Runtime call a batch.

It runs inside the backend, which saves the hop to another process that PyTriton's own API adds.
$MODEL is as in peer_fastapi.py.
"""

import os
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each thread that we get is an instance here
        self.session = onnxruntime.InferenceSession(os.environ["MODEL"], options, providers=["CPUExecutionProvider"])
        self.tensor = self.session.get_inputs()[0]

    def execute(self, requests: list[Any]) -> list[Any]:
        """Each request has one position."""
        planes = np.concatenate([request.inputs()[0].as_numpy() for request in requests])
        policy, *value = self.session.run(None, {self.tensor.name: planes.reshape(-1, *self.tensor.shape[1:])})
        outputs = {"policy": policy}
        if value:
            odds = np.exp(policy - policy.max(axis=1, keepdims=True))
            outputs = {"policy": odds / odds.sum(axis=1, keepdims=True), "value": value[0]}
        return [
            triton.InferenceResponse([triton.Tensor(name, rows[i : i + 1]) for name, rows in outputs.items()])
            for i in range(len(requests))
        ]
