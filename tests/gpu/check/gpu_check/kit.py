"""The packed folder: its programs and its networks, and the settings that the stages share."""

import argparse
import gzip
import importlib.util
import json
import os
import select
import signal
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from gpu_check.report import Json, Report
from gpu_check.weights import write_weights

# The stand-in driver runs kernels on the CPU, so it gets only small work.
STAND_IN_MAX_FLOPS = 2e6
STAND_IN_MAX_BATCH = "2"
STAND_IN_BATCHES = [1, 2]
GPU_BATCHES = [1, 16, 64, 256]
EXPERIMENTS_COMPUTE_CAPABILITY = 8

# A program that says nothing for this long has hung. Ending it leaves time for what comes after.
SILENCE_SECONDS = 60


class CheckError(Exception):
    """Its message is the whole cause."""


class Network(NamedTuple):
    name: str
    flops: int  # for one position
    has_convolutions: bool
    has_attention: bool
    is_served: bool  # under load
    tower: Json | None = None  # a shape: with either, the network is timed
    transformer: Json | None = None
    seeded_tensors: list[tuple[int, float]] | None = None


def read_networks(folder: Path) -> list[Network]:
    return [Network(**fields) for fields in json.loads((folder / "networks.json").read_text())]


def nvidia_library_folders() -> list[Path]:
    """Where pip puts cuDNN, cuBLAS and what they load: nvidia/cudnn/lib, nvidia/cu13/lib and so on."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    return [folder for root in roots or [] for folder in sorted(Path(root).glob("*/lib"))]


def describe_exit(status: int, said: str) -> str:
    ending = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    return "\n".join([*said.strip().splitlines()[-20:], f"The program {ending}."])


class Kit:
    def __init__(self, folder: Path, scratch: Path, options: argparse.Namespace, report: Report) -> None:
        self.folder = folder
        self.scratch = scratch
        self.options = options
        self.facts = report.facts
        self.stages = report.stages
        self.programs = scratch / "programs"

    @property
    def is_stand_in(self) -> bool:
        return bool(self.facts.get("is_stand_in"))

    @property
    def takes_experiments(self) -> bool:
        return float(self.facts["device"]["compute_capability"]) >= EXPERIMENTS_COMPUTE_CAPABILITY

    @property
    def batches(self) -> list[int]:
        return list(self.options.batches or (STAND_IN_BATCHES if self.is_stand_in else GPU_BATCHES))

    @property
    def networks(self) -> list[Network]:
        packed = read_networks(self.folder)
        if self.options.networks:
            return [network for network in packed if network.name in self.options.networks]
        if self.is_stand_in:
            return [network for network in packed if network.flops <= STAND_IN_MAX_FLOPS]
        return packed

    def backends_for(self, network: Network) -> list[str]:
        """Without convolutions, cudnn would run the same kernels as cuda."""
        return ["cuda", "cudnn"] if self.facts["has_cudnn"] and network.has_convolutions else ["cuda"]

    def unpack_programs(self) -> None:
        self.programs.mkdir()
        with tarfile.open(self.folder / "programs.tar.xz") as archive:
            for member in archive:
                content = archive.extractfile(member)
                assert content
                path = self.programs / Path(member.name).name
                path.write_bytes(content.read())
                path.chmod(0o755)

    def network_file(self, name: str) -> Path:
        """Makes its weights at the first call. Threads must not ask for the same one at once."""
        path = self.scratch / f"{name}.onnx"
        if not path.exists():
            (network,) = [network for network in read_networks(self.folder) if network.name == name]
            if network.seeded_tensors:
                write_weights(self.scratch / f"{name}.weights", network.seeded_tensors)
            path.write_bytes(gzip.decompress((self.folder / "networks" / f"{path.name}.gz").read_bytes()))
        return path

    def environment(self) -> dict[str, str]:
        """A user's settings for a server of their own stay out, but for the device and the batch."""
        kept = ("BOARDEVAL_DEVICE", "BOARDEVAL_MAX_BATCH")
        variables = {
            name: value for name, value in os.environ.items() if name in kept or not name.startswith("BOARDEVAL_")
        }
        folders = [os.getenv("LD_LIBRARY_PATH"), *nvidia_library_folders(), self.programs]
        variables["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
        if self.is_stand_in:
            variables.setdefault("BOARDEVAL_MAX_BATCH", STAND_IN_MAX_BATCH)
        return variables

    def run(self, *command: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            list(map(str, command)),
            input=stdin,
            env=self.environment(),
            capture_output=True,
            text=True,
            errors="replace",
        )

    def measure(self, seconds: float, *arguments: object) -> Iterator[Json]:
        """The results of gpu_measure, as they come."""
        return map(json.loads, read_lines([self.programs / "gpu_measure", seconds, *arguments], self.environment()))

    def run_side_by_side(self, function: Callable[..., None], argument_lists: Iterable[tuple[Any, ...]]) -> None:
        with ThreadPoolExecutor(self.options.jobs) as pool:
            for future in [pool.submit(function, *arguments) for arguments in argument_lists]:
                future.result()


def read_lines(command: Iterable[object], environment: dict[str, str] | None = None) -> Iterator[str]:
    """A program's lines as they come. Its failure, or a long silence, is a CheckError."""
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        # Unbuffered, so that select sees every line that has not been read.
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.PIPE, stderr=log, bufsize=0
        )
        assert process.stdout
        try:
            while True:
                if not select.select([process.stdout], [], [], SILENCE_SECONDS)[0]:
                    raise CheckError(f"it hung: nothing came for {SILENCE_SECONDS} seconds")
                line = process.stdout.readline()
                if not line:
                    break
                yield line.decode().rstrip()
            if process.wait() != 0:
                log.seek(0)
                raise CheckError(describe_exit(process.returncode, log.read()))
        finally:
            process.kill()
            process.stdout.close()
