"""Runs the real binary, and gets expected answers from ONNX Runtime."""

import base64
import http.client
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import networks
import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build/boardeval"
BACKENDS = ["cpu", "blas", "reference"]
TOLERANCE = 1e-4
SANITIZER_EXIT = 66
SERVING = "degraded" if Path("/proc/driver/nvidia").exists() else "ok"

onnxruntime.set_default_logger_severity(4)


def environment(**extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BOARDEVAL_")}
    sanitizers = dict.fromkeys(["ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"], f"exitcode={SANITIZER_EXIT}")
    # These tests hold answers to FP32, so a real GPU stays out of them.
    return inherited | sanitizers | {"CUDA_VISIBLE_DEVICES": ""} | extra


def has_stand_in(library="libcuda.so.1"):
    return (BINARY.parent / "stand_in" / library).exists()


def stand_in_variables():
    """The stand-in is slow, so batches are small."""
    return {
        "LD_LIBRARY_PATH": str(BINARY.parent / "stand_in"),
        "CUDA_VISIBLE_DEVICES": "0,1",
        "BOARDEVAL_MAX_BATCH": "8",
    }


def run(*arguments, stdin=b"", **variables):
    if "cuda" in arguments and not variables:
        variables = stand_in_variables() | {"BOARDEVAL_PRECISION": "fp32"}
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment(**variables), timeout=120)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode in (0, 1, 2), done.stderr
    return done


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body, default=lambda array: array.tolist()).encode()


def evaluate(model, body, *flags, **variables):
    """The reply of `boardeval eval`, which may be an error."""
    done = run("eval", model, *flags, stdin=encode(body), **variables)
    assert done.stdout, done.stderr
    reply = json.loads(done.stdout)
    assert done.returncode == ("error" in reply), done.stderr
    return reply


def inspect(model):
    done = run("inspect", model, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(model):
    """Why the model does not load."""
    done = run("inspect", model)
    assert done.returncode == 1, done.stdout
    return done.stderr


def write_manifest(model, **keys):
    model.with_suffix(".json").write_text(json.dumps({"format": 1, **keys}))
    return model


class Client:
    """One kept-alive connection."""

    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def send(self, method, path, body=None, headers=None):
        self.connection.request(method, path, None if body is None else encode(body), headers or {})

    def receive(self):
        response = self.connection.getresponse()
        self.headers = response.headers
        text = response.read()
        return response.status, json.loads(text) if text else None

    def request(self, *arguments, **keywords):
        self.send(*arguments, **keywords)
        return self.receive()

    def get(self, path):
        status, reply = self.request("GET", path)
        assert status == 200, reply
        return reply

    def metrics(self):
        """By name and labels, without the prefix."""
        self.send("GET", "/metrics")
        lines = self.connection.getresponse().read().decode().splitlines()
        samples = (line.removeprefix("boardeval_").rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def evaluate(self, **body):
        status, reply = self.request("POST", "/evaluate", body)
        assert status == 200, reply
        return reply


class Server(Client):
    """Leaving it checks for a clean exit, and so for sanitizer reports."""

    def __init__(self, *arguments, **variables):
        self.log_file = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [BINARY, "serve", "--port", "0", *map(str, arguments)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.log_file, env=environment(**variables)
        )
        line = self.process.stdout.readline().decode()
        assert line.startswith("Serving on http://127.0.0.1:"), self.log()
        self.port = int(line.rpartition(":")[2])
        self.signalled = False
        super().__init__(self.port)

    def log(self):
        self.log_file.seek(0)
        return self.log_file.read()

    def counts(self):
        return self.request("GET", "/health")[1]["counts"]

    def resident_megabytes(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024

    def ask_to_stop(self):
        if not self.signalled:
            self.process.send_signal(signal.SIGTERM)
        self.signalled = True

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.ask_to_stop()
        try:
            assert self.process.wait(timeout=60) == 0, self.log()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.log_file.close()


def wait_until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.01)


class Peer:
    """ONNX Runtime on the same file, one position at a time."""

    def __init__(self, path, inner=()):
        model = onnx.load(path)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def __call__(self, feed):
        names = [output.name for output in self.session.get_outputs()]
        return {name: np.ravel(value) for name, value in zip(names, self.session.run(None, feed), strict=True)}

    def random_feed(self, random):
        feed = {}
        for tensor in self.session.get_inputs():
            dims = [size if isinstance(size, int) else 1 for size in tensor.shape]
            dtype = tensor.type[len("tensor(") : -1].replace("double", "float64")
            values = random.standard_normal(dims) if "float" in dtype else random.integers(0, 3, dims)
            feed[tensor.name] = values.astype("float32" if dtype == "float" else dtype)
        return feed


def assert_close(got, expected, tolerance=TOLERANCE):
    expected = np.asarray(expected, float).ravel()
    scale = max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(
        np.asarray(got, float).ravel(), expected, rtol=0, atol=tolerance * scale, equal_nan=False
    )


def assert_agrees(path, *flags, feeds=None, backends=BACKENDS, tolerance=TOLERANCE):
    """Every output that is not sampled matches ONNX Runtime, for several positions in one batch.
    Small networks also run on the stand-in GPU."""
    peer = Peer(path)
    random = np.random.default_rng(5)
    feeds = feeds or [peer.random_feed(random) for _ in range(7)]
    report = inspect(path)
    names = [output["name"] for output in report["outputs"] if not output["sampled"]]
    assert names
    if has_stand_in() and report["flops"] < 2e7:
        backends = dict.fromkeys([*backends, "cuda"])
    body = {"positions": [{"inputs": feed} for feed in feeds], "outputs": names}
    expected = [peer(feed) for feed in feeds]
    for backend in backends:
        reply = evaluate(path, body, "--backend", backend, *flags)
        assert reply.get("backend") == backend, reply
        for result, wanted in zip(reply["results"], expected, strict=True):
            for name in names:
                assert_close(result["outputs"][name], wanted[name], tolerance)


def masked_softmax(logits, legal=None, temperature=1):
    legal = np.arange(len(logits)) if legal is None else np.asarray(legal, int)
    policy = np.zeros(len(logits))
    chosen = np.asarray(logits, float)[legal] / temperature
    policy[legal] = np.exp(chosen - np.logaddexp.reduce(chosen))
    return policy


def packed(kind, values):
    dtypes = {"f32": "<f4", "f16": "<f2", "u8": "u1", "i32": "<i4", "i64": "<i8"}
    flat = np.ravel(values)
    array = np.packbits(flat.astype(bool), bitorder="little") if kind == "bits" else flat.astype(dtypes[kind])
    return {kind: base64.b64encode(array.tobytes()).decode()}


def unpacked(tensor):
    return np.frombuffer(base64.b64decode(tensor["f32"]), "<f4")


def small_tower(seed=0):
    return networks.tower(networks.TowerShape((3, 6, 7), actions=7, depth=1, width=9, gated=True), seed)


def board(seed):
    return (np.random.default_rng(seed).random((3, 6, 7)) < 0.4).astype(np.float32)


def echo_network(actions):
    """Its policy logits are its input, so a test can choose them."""
    net = networks.Network()
    scores = net.input("scores", ["batch", actions])
    net.output("policy", net.apply("Mul", scores, 1.0))
    return net
