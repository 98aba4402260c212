"""Runs a network on the GPU's tower kernels, and compares it with ONNX Runtime."""

import numpy as np
from harness import Peer, assert_close

FLAGS = ["--backend=cuda", "--precision=fp16", "--cache-mb=0"]
TOLERANCE = 5e-3


def count_launches(events, start):
    return sum(count for line, count in events.items() if line.startswith(f"ran {start}"))


def evaluate(server, peer, feeds):
    """Returns the backend, once the answers are found right."""
    expected = [peer(feed) for feed in feeds]
    reply = server.evaluate(positions=[{"inputs": feed} for feed in feeds], outputs=list(expected[0]))
    for result, wanted in zip(reply["results"], expected, strict=True):
        for name, numbers in wanted.items():
            assert_close(result["outputs"][name], numbers, TOLERANCE)
    return reply["backend"]


def run_batch(gpu, path, count=3, mode="always"):
    """Returns the model's health, and what ran for one batch."""
    peer = Peer(path)
    random = np.random.default_rng(count)
    with gpu.serve(path, *FLAGS, f"--max-batch={count}", f"--experimental-kernels={mode}") as server:
        (health,) = server.get("/health")["models"]
        assert evaluate(server, peer, [peer.random_feed(random) for _ in range(count)]) == "cuda"
        gpu.events()
        assert evaluate(server, peer, [peer.random_feed(random)]) == "cuda"
        return health, gpu.events()
