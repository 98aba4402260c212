"""The Python client's processor time for one small position, beside another commit's client.

    .venv/bin/python bench/python_client.py COMMIT

Each client runs in a process of its own, in turns, against one server with the built-in network.
"""

import argparse
import asyncio
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from child import Child
from programs import BUILD, ROOT
from turns import in_turns

SOURCES = "clients/python/src"
WARM_UP_CALLS = 200
PLANES = (np.random.default_rng(0).random((2, 6, 7)) < 0.3).astype(np.float32)
CASES: dict[str, dict[str, Any]] = {"planes": {"input": PLANES, "legal": [0, 1, 3]}, "moves": {"moves": "4453"}}


def measure(kind: str, case: str, url: str, calls: int) -> float:
    """Microseconds for a call, in this process."""
    import boardeval

    client = getattr(boardeval, kind)(url)

    async def call(count: int) -> None:
        for _ in range(count):
            result = client.evaluate(**CASES[case])
            if kind == "AsyncClient":
                await result

    async def timed() -> float:
        await call(WARM_UP_CALLS)
        start = time.process_time()
        await call(calls)
        return (time.process_time() - start) / calls * 1e6

    return asyncio.run(timed())


def measure_in_child(root: Path, kind: str, case: str, url: str, calls: int) -> float:
    script = f"from python_client import measure; print(measure({kind!r}, {case!r}, {url!r}, {calls}))"
    environment = os.environ | {"PYTHONPATH": f"{root / SOURCES}:{ROOT / 'bench'}", "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def compare(other: Path, url: str, rounds: int, calls: int) -> None:
    print("| Client | Position | Now, µs | Then, µs | Share | Its range |\n|---|---|---|---|---|---|")
    for kind in ("Client", "AsyncClient"):
        for case in CASES:
            roots = {"now": ROOT, "then": other}
            players = {name: partial(measure_in_child, root, kind, case, url, calls) for name, root in roots.items()}
            times = in_turns(rounds, players)
            shares = [now / then for now, then in zip(times["now"], times["then"], strict=True)]
            print(
                f"| `{kind}` | {case} | {statistics.median(times['now']):.0f} | {statistics.median(times['then']):.0f}"
                f" | {statistics.median(shares):.2f} | {min(shares):.2f} to {max(shares):.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=3000, help="in a turn")
    options = parser.parse_args()

    archive = subprocess.check_output(["git", "-C", ROOT, "archive", options.commit, SOURCES])
    with tempfile.TemporaryDirectory() as other, Child(BUILD / "boardeval", "serve", "--port=0") as server:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(other, filter="data")
        compare(Path(other), server.read_line().split()[-1], options.rounds, options.calls)


if __name__ == "__main__":
    main()
