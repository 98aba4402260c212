"""Kernel-only times of whole networks and of a tower's layer: ours, cuDNN's and PyTorch's."""

import json
import sys

from gpu_check.kit import CheckError, Kit, Network, read_lines
from gpu_check.report import Json
from gpu_check.runner import Reporter
from gpu_check.stages.doctor import record_clocks

# Of --seconds.
NETWORK_SHARE = 0.4
TILE_SHARE = 0.1


def timed_networks(kit: Kit) -> list[Network]:
    return [network for network in kit.networks if network.tower or network.transformer]


def time_network(kit: Kit, reporter: Reporter, network: Network, backend: str) -> None:
    what = f"timing {network.name} on {backend}"
    with reporter.attempt(what):
        seconds = kit.options.seconds * NETWORK_SHARE
        for row in kit.measure(seconds, "network", kit.network_file(network.name), backend, *kit.batches):
            reporter.measured(network=network.name, part="network", by=backend, precision="fp16", **row)
        reporter.expect(True, what)


def time_tiles(kit: Kit, reporter: Reporter, name: str, tower: Json) -> None:
    what = f"timing every tile on a layer of {name}"
    with reporter.attempt(what):
        _, rows, columns = tower["position"]
        for row in kit.measure(kit.options.seconds * TILE_SHARE, "tiles", rows, columns, tower["width"], *kit.batches):
            reporter.measured(network=name, part="layer", by=row.pop("tile"), **row)
        reporter.expect(True, what)


def list_peer_jobs(kit: Kit) -> list[Json]:
    jobs = []
    for network in timed_networks(kit):
        job = {"network": network.name, "tower": network.tower, "transformer": network.transformer}
        if network.tower:
            jobs.append(job | {"part": "layer", "by": "cuDNN, searched and fused"})
        jobs.append(job | {"part": "network", "by": "PyTorch, in a graph"})
    return jobs


def run_peers_once(kit: Kit, reporter: Reporter, jobs: list[Json]) -> None:
    """Takes jobs off the list up to and including the first that fails. Raises if PyTorch does not start."""
    order = {"jobs": jobs, "batches": kit.batches, "seconds": kit.options.seconds * NETWORK_SHARE}
    rows = map(json.loads, read_lines([sys.executable, kit.folder / "peers.py", json.dumps(order)]))
    reporter.learnt(**next(rows))

    has_failed = False
    while jobs and not has_failed:
        job = jobs.pop(0)
        what = f"timing the {job['part']} of {job['network']} by {job['by']}"
        has_failed = True
        with reporter.attempt(what):
            for _ in kit.batches:
                row = next(rows)
                reporter.measured(network=job["network"], part=job["part"], by=job["by"], precision="fp16", **row)
            reporter.expect(True, what)
            has_failed = False


def time_peers(kit: Kit, reporter: Reporter) -> None:
    """A failure may poison PyTorch's context, so the jobs after it get a new process."""
    what = "timing PyTorch and cuDNN's searched convolution"
    if kit.is_stand_in:
        reporter.skip("pytorch", what, "PyTorch cannot run on the stand-in")
        return
    jobs = list_peer_jobs(kit)
    try:
        while jobs:
            run_peers_once(kit, reporter, jobs)
    except CheckError as problem:
        reporter.skip("pytorch", what, str(problem))


def run(kit: Kit, reporter: Reporter) -> None:
    networks = timed_networks(kit)
    if not networks:
        return
    for network in networks:
        for backend in kit.backends_for(network):
            time_network(kit, reporter, network, backend)
        if network.tower:
            time_tiles(kit, reporter, network.name, network.tower)
    record_clocks(kit, reporter, "after the timings")
    time_peers(kit, reporter)


def layer_flops(tower: Json) -> int:
    _, rows, columns = tower["position"]
    return int(2 * rows * columns * 3 * 3 * tower["width"] ** 2)


def print_table(kit: Kit, title: str, flops: int, rows: list[Json], ours: dict[int, float]) -> None:
    if not rows:
        return
    peak = max(kit.facts.get("wmma_flops_per_second", 0), kit.facts.get("cublas_flops_per_second", 0))
    cells: dict[str, dict[int, str]] = {}
    for row in rows:
        batch = row["batch"]
        cell = f"{row['us']:,.1f}"
        if row.get("chosen"):
            cell = f"*{cell}"
        if batch in ours:
            cell += f" ({row['us'] / ours[batch]:.2f}x)"
        if peak:
            row["share_of_peak"] = round(flops * batch / (row["us"] * 1e-6) / peak, 5)
            cell += f" {row['share_of_peak']:4.0%}"
        cells.setdefault(row["by"], {})[batch] = cell

    print(f"  {title:30}" + "".join(f"{f'batch {batch}':>25}" for batch in kit.batches))
    for by, by_batch in cells.items():
        print(f"    {by:28}" + "".join(f"{by_batch.get(batch, ''):>25}" for batch in kit.batches))


def print_tables(kit: Kit, measurements: list[Json]) -> None:
    """Also adds its share of the peak to each FP16 measurement."""
    print("  Microseconds in FP16, as a multiple of ours, and the share of the peak. * is the tile that we choose.")
    for network in timed_networks(kit):
        own = [row for row in measurements if row["network"] == network.name and row["precision"] == "fp16"]
        whole = [row for row in own if row["part"] == "network"]
        ours = {row["batch"]: row["us"] for row in whole if row["by"] == "cuda"}
        print_table(kit, network.name, network.flops, whole, ours)
        if network.tower:
            layer = [row for row in own if row["part"] == "layer"]
            ours = {row["batch"]: row["us"] for row in layer if row.get("chosen")}
            print_table(kit, "  one layer of it", layer_flops(network.tower), layer, ours)
