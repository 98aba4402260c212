"""Makes the folder that run.py needs: programs, their libraries, networks and expected answers.

Usage: pack.py FOLDER [MODEL...]
"""

import gzip
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import harness
import networks
import numpy as np
import onnx

SOURCE = Path(__file__).resolve().parent
sys.path.append(str(SOURCE))  # for callers that load this file by its path

import check_networks  # noqa: E402
from gpu_check.kit import Network  # noqa: E402
from gpu_check.weights import FLOAT_BYTES, write_weights  # noqa: E402

Shape = networks.TowerShape | check_networks.TransformerShape

MAX_MEGABYTES = 60
# It looks back far enough to see that the programs share their GPU code.
THOROUGH_XZ_LEVEL = 6
POSITIONS = 7
# Smaller tensors, such as biases and batch norm's, travel as they are.
MIN_SEEDED_COUNT = 1024
# A larger network would take long to load, and leave the host nothing to do.
MAX_SERVED_FLOPS = 1e9
PUBLISHED = harness.ROOT.parent / "shared/nets"
PROGRAMS = ("boardeval", "gpu_kernel_tests", "gpu_fused_tests", "gpu_tower_tests", "gpu_measure")
C_LIBRARY = re.compile(r"/(libc|libm|libdl|libpthread|librt|ld-linux[\w-]*)\.so")


def pack_programs(archive: Path, xz_level: int) -> None:
    """With the libraries that they link to, but for the C library and the driver."""
    build = harness.BINARY.parent
    wrk = shutil.which("wrk")
    if not wrk:
        sys.exit("There is no wrk. Install it, or pack with scripts/gpu-check --pack.")
    programs = [*(build / name for name in PROGRAMS), Path(wrk)]
    linked = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", *programs], text=True))
    libraries = {Path(library) for library in linked if not C_LIBRARY.search(library)}
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive, "w:xz", preset=xz_level) as tar:
        for path in [*programs, build / "libgpu_fault.so", *sorted(libraries)]:
            copy = shutil.copy(path, folder)
            if path.parent == build:
                subprocess.check_call(["strip", "--strip-debug", copy])
            tar.add(copy, path.name)


def save_with_seeded_weights(net: networks.Network, path: Path) -> list[tuple[int, float]]:
    """Replaces each large tensor by seeded numbers of the same spread, in a file beside the network's."""
    weights_path = path.with_suffix(".weights")
    seeded = []
    offset = 0
    for tensor in net.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype != np.float32 or values.size < MIN_SEEDED_COUNT:
            continue
        length = values.size * FLOAT_BYTES
        onnx.external_data_helper.set_external_data(tensor, weights_path.name, offset, length)
        tensor.ClearField("raw_data")
        seeded.append((values.size, float(values.std())))
        offset += length
    write_weights(weights_path, seeded)
    net.save(path)
    return seeded


def make_case(path: Path, report: dict) -> dict:
    """Outputs are ONNX Runtime's. The policy and the value are the cpu backend's."""
    if path.stem == "operators":
        names = [output["name"] for output in report["outputs"]]
    elif path.stem == "mask100000":
        names = []
    else:
        names = [output["name"] for output in report["outputs"] if not output["sampled"]]

    peer = harness.Peer(path)
    random = np.random.default_rng(1)
    feeds = []
    positions = []
    for _ in range(2 if report["actions"] > 10000 else POSITIONS):
        feed = {name: ((x > 1) | ("mask" in name)).astype(x.dtype) for name, x in peer.random_feed(random).items()}
        position = {"inputs": {name: harness.packed("bits", x) for name, x in feed.items()}}
        if report["actions"] and not report["roles"]["mask"]:
            position["mask"] = harness.packed("bits", random.random(report["actions"]) < 0.7)
        feeds.append(feed)
        positions.append(position)

    body = {"model": path.stem, "positions": positions, "outputs": names, "packed": True}
    reply = harness.evaluate(path, body, "--backend=cpu")
    if "error" in reply:
        sys.exit(f"{path.name} does not take made-up positions: {reply['error']['message']}")
    for result, feed in zip(reply["results"], feeds, strict=True):
        answer = peer(feed)
        result["outputs"] = {name: harness.packed("f32", answer[name]) for name in names}
    return {"body": body, "results": reply["results"]}


def add_network(kit: Path, path: Path) -> Network:
    report = harness.inspect(path)
    (kit / "cases" / f"{path.stem}.json").write_text(json.dumps(make_case(path, report)))
    (kit / "networks" / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), compresslevel=6))
    has_convolutions = any(step["step"].startswith("conv") for step in report["plan"])
    has_attention = {"matmul", "softmax"} <= {step["step"] for step in report["plan"]}
    return Network(path.stem, report["flops"], has_convolutions, has_attention, is_served="maia" in path.stem)


def add_timed_network(kit: Path, path: Path, shape: Shape) -> Network:
    if isinstance(shape, networks.TowerShape):
        seeded = save_with_seeded_weights(networks.tower(shape), path)
        network = add_network(kit, path)._replace(tower=shape._asdict())
    else:
        seeded = save_with_seeded_weights(check_networks.transformer(shape), path)
        network = add_network(kit, path)._replace(transformer=shape._asdict())
    return network._replace(seeded_tensors=seeded, is_served=network.flops <= MAX_SERVED_FLOPS)


def add_networks(kit: Path, drafts: Path, shapes: Mapping[str, Shape], others: Iterable[str | Path]) -> list[Network]:
    added = {}
    for name, shape in {"small": check_networks.SMALL_TOWER, **shapes}.items():
        added[name] = add_timed_network(kit, drafts / f"{name}.onnx", shape)
    for name, net in check_networks.small_networks().items():
        added[name] = add_network(kit, net.save(drafts / f"{name}.onnx"))
    for other in map(Path, others):
        # Saved again, so that external data goes inside and a manifest stays behind.
        onnx.save(onnx.load(other), drafts / f"{other.stem}.onnx")
        added[other.stem] = add_network(kit, drafts / f"{other.stem}.onnx")
    return list(added.values())


def pack(kit: Path, shapes: Mapping[str, Shape], others: Iterable[str | Path] = (), xz_level: int = 0) -> None:
    """Networks of those shapes are timed. The other files are only checked."""
    if not harness.has_stand_in():
        sys.exit("This build has no GPU kernels. Run scripts/get-nvcc first.")
    shutil.rmtree(kit, ignore_errors=True)
    for folder in ("networks", "cases"):
        (kit / folder).mkdir(parents=True)
    for script in ("run.py", "peers.py"):
        shutil.copy(SOURCE / script, kit)
    shutil.copytree(SOURCE / "gpu_check", kit / "gpu_check", ignore=shutil.ignore_patterns("__pycache__"))
    with tempfile.TemporaryDirectory() as drafts:
        added = add_networks(kit, Path(drafts), shapes, others)
    (kit / "networks.json").write_text(json.dumps([network._asdict() for network in added]))
    pack_programs(kit / "programs.tar.xz", xz_level)

    megabytes = sum(path.stat().st_size for path in kit.rglob("*")) / 1e6
    if megabytes > MAX_MEGABYTES:
        sys.exit(f"{kit} has {megabytes:.0f} MB, and should stay under {MAX_MEGABYTES}; name fewer networks.")
    print(f"{kit} has {len(added)} networks, in {megabytes:.1f} MB")


def main(folder: str, *models: str) -> None:
    for model in models:
        if not Path(model).is_file():
            sys.exit(f"{model} is no file. Name ONNX files.")
    published = sorted(PUBLISHED.glob("*.onnx"))
    if not published:
        print("The published networks in ../shared/nets are absent, and so left out.")
    shapes = networks.STANDARD_TOWERS | check_networks.LARGE_NETWORKS
    pack(Path(folder), shapes, [*published, *models], xz_level=THOROUGH_XZ_LEVEL)


if __name__ == "__main__":
    main(*sys.argv[1:])
