"""The experimental kernels, forced: against plain loops, and in whole networks at every bucket."""

from gpu_check.kit import Kit, Network, read_lines
from gpu_check.runner import Reporter
from gpu_check.server import serve
from gpu_check.stages.agreement import check_every_bucket

# Each program, with the long suite that an argument makes it leave out.
SUITES = {"gpu_fused_tests": "gpu_attention", "gpu_tower_tests": "gpu_tower"}
# How their kernels' names start.
EXPERIMENTS = ("epilogue", "tower", "attention", "norm")


def can_run(kit: Kit, reporter: Reporter, stage: str) -> bool:
    if not kit.takes_experiments:
        reporter.skip(stage, "the experimental kernels", "they need compute capability 8.0")
    return kit.takes_experiments


def check_suite(kit: Kit, reporter: Reporter, program: str) -> None:
    what = f"{program} matches plain loops"
    with reporter.attempt(what):
        left_out = [SUITES[program]] if kit.is_stand_in else []
        (summary,) = read_lines([kit.programs / program, *left_out], kit.environment())
        reporter.expect(True, f"{what}: {summary}")


def check_network(kit: Kit, reporter: Reporter, name: str, backend: str, precision: str, used: set[str]) -> None:
    """The server keeps a wrong kernel from serving, so here its reason for doing so is the failure."""
    what = f"{name} on {backend} in {precision}"
    flags = [f"--backend={backend}", f"--precision={precision}", "--experimental-kernels=always"]
    with reporter.attempt(what), serve(kit, kit.network_file(name), *flags) as server:
        health = server.model_health(name)
        if health["fallback_reason"]:
            reporter.expect(False, what, health["fallback_reason"])
            return
        own = [start for start in EXPERIMENTS if any(kernel.startswith(start) for kernel in health["gpu_kernels"])]
        used.update(own)
        if own:
            check_every_bucket(kit, reporter, server, name, f"{what}, with {' and '.join(own)}")


def list_ways(kit: Kit, network: Network) -> list[tuple[str, str]]:
    """Only the norms and the epilogue have a use in FP32, and the epilogue's is in its suite."""
    ways = []
    if network.has_convolutions or network.has_attention:
        ways += [(backend, "fp16") for backend in kit.backends_for(network)]
    if network.has_attention:
        ways.append(("cuda", "fp32"))
    return ways


def run(kit: Kit, reporter: Reporter) -> None:
    if not can_run(kit, reporter, "experiments"):
        return
    kit.run_side_by_side(check_suite, [(kit, reporter, program) for program in SUITES])

    used: set[str] = set()
    tasks = []
    for network in kit.networks:
        kit.network_file(network.name)
        tasks += [(kit, reporter, network.name, *way, used) for way in list_ways(kit, network)]
    kit.run_side_by_side(check_network, tasks)

    if not kit.options.networks:
        unused = [name for name in EXPERIMENTS if name not in used and (name != "epilogue" or kit.facts["has_cudnn"])]
        reporter.expect(not unused, "every experiment served some network", f"none used {', '.join(unused)}")
