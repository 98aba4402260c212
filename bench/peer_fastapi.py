"""FastAPI around ONNX Runtime, as people write it: JSON in, one run, a softmax, JSON out.

The file at $MODEL has one input. Its outputs are the policy's logits and the value, or else only actions.
"""

import os

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # each thread that we get is a worker process here
session = onnxruntime.InferenceSession(os.environ["MODEL"], options, providers=["CPUExecutionProvider"])
tensor = session.get_inputs()[0]
app = FastAPI(telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False})


class Position(BaseModel):
    input: list[float]


class Result(BaseModel):
    policy: list[float]
    value: list[float] = []


@app.post("/evaluate")
async def evaluate(position: Position) -> Result:
    planes = np.array(position.input, np.float32).reshape(1, *tensor.shape[1:])
    policy, *value = (output[0] for output in session.run(None, {tensor.name: planes}))
    if not value:
        return Result(policy=policy.tolist())
    odds = np.exp(policy - policy.max())
    return Result(policy=(odds / odds.sum()).tolist(), value=value[0].tolist())
