"""scripts/gpu-check on the stand-in: it goes everywhere, fails for what is wrong or skipped, and says why."""

import contextlib
import getpass
import gzip
import json
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import harness
import pytest
import stand_in

pytestmark = pytest.mark.release_only

# Under another name, the stand-in is excused from nothing.
AS_A_GPU = {"name": "H100"}
UUID = "GPU-1b2c3d4e-0000-1111-2222-333344445555"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    if not harness.has_stand_in("libcudnn.so.9"):
        pytest.skip("the GPU backends were not built with cuDNN")
    folder = tmp_path_factory.mktemp("check") / "my kit"
    runpy.run_path(harness.ROOT / "tests/gpu/check/pack.py")["pack"](folder, {})
    return folder


class Check:
    def __init__(self, kit, gpu, folder):
        self.kit, self.gpu, self.folder = kit, gpu, folder
        self.report_path = folder / "report.json"
        self.tools = folder / "tools"
        self.tools.mkdir()

    def start(self, *arguments, **variables):
        command = [sys.executable, "-S", self.kit / "run.py", f"--report={self.report_path}", "--seconds=0.01"]
        own = {"PATH": str(self.tools), "CUDA_HOME": str(self.folder), "BOARDEVAL_MAX_BATCH": "2"}
        environment = harness.environment(**self.gpu.variables | own | variables)
        return subprocess.Popen([*command, *arguments], env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, *arguments, **variables):
        """Whether it passed."""
        process = self.start(*arguments, **variables)
        self.output = process.communicate(timeout=300)[0]
        assert process.returncode == (self.report["status"] == "failed"), self.output
        return process.returncode == 0

    @property
    def report(self):
        return json.loads(self.report_path.read_text())

    def causes(self, stage):
        checks = self.report["stages"][stage]["checks"]
        return "\n".join(f"{check['what']}: {check['cause']}" for check in checks if not check["ok"])

    def add_tool(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def processes_left(self):
        left = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if str(self.tools).encode() in path.read_bytes():
                    left.append(path.parent.name)
        return left


@pytest.fixture
def check(kit, gpu, tmp_path):
    return Check(kit, gpu, tmp_path)


def test_a_sound_gpu_passes_every_stage(check):
    assert check.run(), check.output
    stages, facts = check.report["stages"], check.report["facts"]
    assert check.report["status"] == "passed"
    assert {name for name, stage in stages.items() if stage["status"] != "passed"} == {"sanitizer"}
    assert min(facts[name] for name in ("wmma_flops_per_second", "l2_bytes_per_second", "launch_in_graph_us")) > 0

    timings = stages["speed"]["measurements"]
    tiles = re.findall(r"X\((conv_\w+),", (harness.ROOT / "kernels/cuda/params.h").read_text())
    assert {(row["by"], row["batch"]) for row in timings} == {
        (by, n) for by in ["cuda", "cudnn", *tiles] for n in (1, 2)
    }
    assert all(row["share_of_peak"] > 0 for row in timings if row["precision"] == "fp16")
    assert [row["positions_per_request"] for row in stages["load"]["measurements"]] == [1, 64]
    for row in stages["load"]["measurements"]:
        assert row["worker_busy_share"] > 0 and 1 <= row["mean_batch"] <= 2 and 0 < row["median_ms"] <= row["p99_ms"]
    assert check.gpu.events()["ran probe_fault"] == 1


def test_an_experiment_that_is_wrong_fails_its_suite_and_its_networks(check):
    check.gpu.set(garbage="attention_32")
    assert not check.run("experiments", "--networks=rotary")
    assert [failure.removeprefix("experiments: ") for failure in check.report["failures"]] == [
        "gpu_fused_tests matches plain loops",
        "rotary on cuda in fp16",
    ]
    assert "attention is not used for batches of 1" in check.causes("experiments")


@pytest.mark.slow
def test_each_experiment_is_timed_beside_the_standard_kernels_and_so_is_selfplay(check):
    check.gpu.set(ticks=1)
    assert check.run("tuning", "selfplay", "--networks=small", "--batches=1"), check.output
    rows = {row["by"]: row for row in check.report["stages"]["tuning"]["measurements"]}
    assert list(rows) == ["cuda with tower", "tuned"]  # its 9 channels do not suit the epilogue
    # Under ticks, a time is a count of launches.
    (standard,) = [row for row in check.report["stages"]["speed"]["measurements"] if row["by"] == "cuda"]
    assert rows["tuned"]["us"] == rows["cuda with tower"]["us"] < standard["us"] and rows["tuned"]["share_of_peak"] > 0
    assert re.search(r"cuda +\S+ \(1.00x\).*\n +cudnn .*\n +cuda with tower +\S+ \(0\.\d+x\)", check.output)

    played = check.report["stages"]["selfplay"]["measurements"]
    assert [row["experimental_kernels"] for row in played] == ["off", "auto"]
    assert all(row["evaluations_per_second"] > 0 and 0 < row["worker_busy_share"] <= 1 for row in played)


def test_the_tower_is_timed_on_every_tile_and_number_of_boards(check):
    assert check.run("tower", "--networks=small", "--batches=2"), check.output
    rows = check.report["stages"]["tower"]["measurements"]
    tiles = ["tower_f16_32x32", "tower_f16_48x32", "tower_f16_96x32"]  # 64 columns are wider than this tower
    assert [(row["tile"], row["boards"]) for row in rows] == [(tile, n) for tile in tiles for n in (1, 2)]
    assert sum(row["chosen"] for row in rows) == 1 and all(row["share_of_peak"] > 0 for row in rows)
    assert re.search(r"tower_f16_\w+, \d a block +\*\S+ \(1.00x\)", check.output)


@pytest.mark.slow
@pytest.mark.parametrize(("experiment", "kernel"), [("attention", "attention_32"), ("norm", "norm_runs")])
def test_an_experiment_is_timed_without_the_others(kit, gpu, experiment, kernel, tmp_path):
    path = tmp_path / "rotary.onnx"
    path.write_bytes(gzip.decompress((kit / "networks/rotary.onnx.gz").read_bytes()))
    command = [harness.BINARY.parent / "gpu_measure", "0", "experiment", experiment, path, "cuda", "1"]
    row = json.loads(subprocess.check_output(command, env=harness.environment(**gpu.variables)))
    assert {"attention_32", "norm_runs"} & set(row["kernels"]) == {kernel}


def test_the_sanitizers_networks_reach_every_other_kernel(check):
    assert check.run("agreement", "--networks=small,attention,operators"), check.output
    assert check.report["status"] == "passed in part"
    others = re.findall(r"X\((\w+), \w+Params\)", (harness.ROOT / "kernels/cuda/params.h").read_text())
    assert len(others) > 10 and set(others) <= stand_in.kernels(check.gpu.events())


def test_every_bucket_is_tried_and_one_past_it(check):
    assert check.run("agreement", "--networks=random0", BOARDEVAL_MAX_BATCH="32"), check.output
    assert "in batches of 1 to 33" in check.output
    sizes = subprocess.check_output(
        [sys.executable, "-c", "from gpu_check.stages.agreement import *; print(batch_sizes(256))"], cwd=check.kit
    )
    buckets = {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256}
    assert buckets | {bucket + 1 for bucket in buckets} <= set(json.loads(sizes))


def test_a_wrong_kernel_is_named(check):
    """No network of this size would choose that tile."""
    check.gpu.set(garbage="conv_f16_128x128")
    assert not check.run("kernels")
    assert check.report["failures"] == ["kernels: conv_f16_128x128 matches plain loops"]
    assert re.search(r"conv_f16_128x128, .* is .*, not ", check.causes("kernels"))


def test_a_wrong_kernel_fails_its_networks(check):
    check.gpu.set(garbage="squeeze_excite")
    assert not check.run("agreement", "--networks=small")
    assert re.search(r"small on cuda in fp32: .*off by", check.causes("agreement"))


def test_a_hung_kernel_is_killed_and_named_and_later_stages_run(check):
    check.gpu.set(hang="conv_f16_16x16")
    assert not check.run("kernels", "sanitizer", "--deadline=5", "--jobs=2")
    assert re.search(r"killed at its deadline of 5 seconds, .*conv_f16_16x16", check.causes("kernels"))
    assert check.report["stages"]["sanitizer"]["status"] == "waived"
    harness.wait_until(lambda: not check.processes_left())


def test_results_are_saved_as_they_come_and_an_interruption_ends_the_stage(check):
    check.gpu.set(hang="conv_f16_32x32")
    process = check.start("kernels", "--jobs=1")
    harness.wait_until(lambda: check.gpu.events()["blocked forever"])
    harness.wait_until(lambda: check.report["stages"]["kernels"]["checks"])
    assert check.report["status"] == "running" and check.report["stages"]["doctor"]["status"] == "passed"

    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert process.returncode == 1 and "interrupted" in check.causes("kernels")
    harness.wait_until(lambda: not check.processes_left())


def test_absent_cudnn_fails_unless_waived(check):
    lacking = {
        "LD_PRELOAD": str(harness.BINARY.parent / "libfake_machine.so"),
        "FAKE_MACHINE": str(check.folder),
        "FAKE_MACHINE_LACKS": "libcudnn",
    }
    assert not check.run("doctor", **lacking)
    assert check.report["failures"] == ["doctor: everything that needs cuDNN was skipped"]
    assert "libcudnn.so.9 is not found" in check.output and "--waive cudnn" in check.output
    assert check.run("agreement", "--networks=small", "--waive=cudnn", **lacking), check.output


def test_libraries_are_found_in_pythons_nvidia_packages(check):
    for pattern, folder in [
        ("libcuda.so*", "driver"),
        ("libcudnn*", "site/nvidia/cudnn/lib"),
        ("libcublas*", "site/nvidia/cu13/lib"),
    ]:
        (check.folder / folder).mkdir(parents=True)
        for library in (harness.BINARY.parent / "stand_in").glob(pattern):
            (check.folder / folder / library.name).symlink_to(library)
    found = {"LD_LIBRARY_PATH": str(check.folder / "driver"), "PYTHONPATH": str(check.folder / "site")}
    assert check.run("doctor", **found), check.output
    events = check.gpu.events()
    assert events["call cudnnCreate"] and events["call cublasCreate"]


def test_no_gpu_stops_it_with_the_reason(check):
    assert not check.run(CUDA_VISIBLE_DEVICES="")
    assert "CUDA_VISIBLE_DEVICES" in check.causes("doctor")
    assert check.report["stages"]["kernels"] == {"status": "not run"}


def test_on_a_gpu_each_skip_fails_unless_waived(check):
    check.gpu.set(**AS_A_GPU)
    arguments = ["speed", "sanitizer", "--networks=small", "--batches=1"]
    (check.folder / "torch.py").write_text("raise ImportError('no PyTorch here')")
    assert not check.run(*arguments, "--waive=clocks", PYTHONPATH=str(check.folder))
    assert [failure.partition(":")[0] for failure in check.report["failures"]] == ["speed", "sanitizer"]
    assert "no PyTorch here" in check.output and "--waive pytorch" in check.output
    assert check.run("sanitizer", "--waive=clocks,sanitizer"), check.output


def test_a_peer_that_fails_spoils_only_its_own_timing(check):
    check.kit = Path(shutil.copytree(check.kit, check.folder / "kit"))
    (check.kit / "peers.py").write_text(
        "import json, sys\n"
        "print(json.dumps({'pytorch': 'mock'}))\n"
        "if json.loads(sys.argv[1])['jobs'][0]['part'] == 'layer':\n"
        "    sys.exit('no engine was found')\n"
        "print(json.dumps({'batch': 1, 'us': 1234.5}))\n"
    )
    check.gpu.set(**AS_A_GPU)
    check.add_tool("nvidia-smi", "echo 'H100, 1755 MHz, 1980 MHz, 2619 MHz, 70 W, 700 W, 31'")
    assert not check.run("speed", "--networks=small", "--batches=1")
    assert len(check.report["failures"]) == 1 and "no engine was found" in check.causes("speed")
    assert re.search(r"PyTorch, in a graph +1,234.5", check.output)
    assert check.report["facts"]["clocks_after_the_timings"][0]["clocks.sm"] == "1755 MHz"


def test_the_sanitizers_findings_are_reported_without_private_names(check):
    private = [getpass.getuser(), socket.gethostname(), "/home/someone/secret", str(check.kit), UUID]
    check.add_tool(
        "compute-sanitizer",
        f"""
        tool=$2
        while [ "${{1#/}}" = "$1" ]; do shift; done
        case $tool in
        memcheck) "$@" && echo '========= ERROR SUMMARY: 0 errors' ;;
        initcheck) echo '========= ERROR SUMMARY: 0 errors' ;;
        synccheck) echo '========= Error: Device not supported' ;;
        racecheck) echo '========= Race in conv_f16_64x64 for {", ".join(private)}'; exit 3 ;;
        esac""",
    )
    check.gpu.set(**AS_A_GPU)
    assert not check.run("sanitizer", "--waive=clocks")
    stage = check.report["stages"]["sanitizer"]
    assert {done["what"].split()[0] for done in stage["checks"] if done["ok"]} == {"memcheck"}
    assert {skip["what"].split()[0] for skip in stage["skips"]} == {"synccheck"}
    causes = check.causes("sanitizer")
    assert "memcheck" not in causes and "initcheck on every tile: the program under it never ran" in causes
    assert "Race in conv_f16_64x64 for <name>, <name>, <path>, <path>, <uuid>\n" in causes
    assert str(check.folder) not in check.report_path.read_text()
