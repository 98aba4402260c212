"""Load from wrk."""

import math
import subprocess
import tempfile
from typing import NamedTuple

SUMMARY = """
function done(summary, latency)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
    print(summary.requests, failed, summary.duration, latency:percentile(50))
end
"""


class Request(NamedTuple):
    url: str
    body: bytes
    headers: dict[str, str]


class Load(NamedTuple):
    requests_per_second: float
    median_seconds: float


def run_wrk(request: Request, connections: int, seconds: float) -> Load:
    """wrk runs for whole seconds."""
    headers = [f"--header={name}: {value}" for name, value in request.headers.items()]
    flags = ["--threads=1", f"--connections={connections}", f"--duration={math.ceil(seconds)}s", "--timeout=60s"]
    escaped = "".join(f"\\{byte:03}" for byte in request.body)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = "{escaped}"\n{SUMMARY}')
        script.flush()
        command = ["wrk", *flags, *headers, f"--script={script.name}", request.url]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        answered, failed, duration_us, median_us = map(float, done.stdout.splitlines()[-1].split())
        if answered and not failed:
            return Load(answered / duration_us * 1e6, median_us / 1e6)
    raise RuntimeError(f"requests to {request.url} failed, or none ended within the turn:\n{done.stdout}{done.stderr}")
