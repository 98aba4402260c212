"""Each of doctor's findings, on a machine made up for it."""

import json
import re
from pathlib import Path

import harness
import pytest
from fake_machine import CARD, CONTAINER, HOST, MODULE, NO_LIBRARY, machine
from harness import board

# A preloaded library may not come before a sanitizer's runtime.
pytestmark = pytest.mark.release_only


FINDINGS = {
    "no driver and no GPU": ("no_driver", {}, {}, NO_LIBRARY, "no NVIDIA GPU shows"),
    "a card without a driver": ("no_driver", CARD, {}, NO_LIBRARY, "install the NVIDIA driver"),
    "a module without its library": ("no_driver", HOST, {}, NO_LIBRARY, "550.54.14 is loaded.*libcuda1"),
    "a library without its module": ("no_driver", CARD, {"devices": 0}, {}, "modprobe nvidia"),
    "a bare container": ("no_container_runtime", CARD | MODULE | CONTAINER, {}, NO_LIBRARY, "--gpus all"),
    "a container without nodes": ("no_container_runtime", CARD | MODULE | CONTAINER, {"devices": 0}, {}, "--gpus all"),
    "a denied control node": ("no_access", HOST | {"dev/nvidiactl": None}, {"devices": 0}, {}, "/dev/nvidiactl.*group"),
    "a denied device": (
        "no_access",
        HOST | {"dev/nvidia0": None},
        {"fail": "cuInit", "fail_with": 304},
        {},
        "open /dev/nvidia0",
    ),
    "missing nodes": ("no_access", CARD | MODULE, {"devices": 0}, {}, "nvidia-modprobe"),
    "an empty list": ("hidden", HOST, {}, {"CUDA_VISIBLE_DEVICES": ""}, 'CUDA_VISIBLE_DEVICES is "".*unset'),
    "a list past the end": ("hidden", HOST, {}, {"CUDA_VISIBLE_DEVICES": "3"}, 'CUDA_VISIBLE_DEVICES is "3"'),
    "a device past the end": ("no_device", HOST, {}, {"BOARDEVAL_DEVICE": "1"}, "--device is 1.*0 to 0"),
    "an old driver": ("driver_too_old", HOST, {"cuda": 11040}, {}, r"supports CUDA 11\.4.*upgrade"),
    "an upgrade without a reboot": (
        "driver_mismatch",
        HOST,
        {"fail": "cuInit", "fail_with": 803},
        {},
        "550.54.14; reboot",
    ),
    "cuda-compat on a GeForce": ("driver_mismatch", HOST, {"fail": "cuInit", "fail_with": 804}, {}, "cuda-compat"),
    "a Pascal card": ("no_kernel_image", HOST, {"architecture": 61}, {}, "sm_61.*Volta"),
    "a full GPU": ("full", HOST, {"free_mb": 20}, {}, "is full.*nvidia-smi"),
    "an exclusive GPU": ("exclusive", HOST, {"exclusive": 1}, {}, "nvidia-smi -c DEFAULT"),
    "wrong numbers": ("wrong_results", HOST, {"garbage": "affine"}, {}, "for 2 squared.*ECC"),
    "anything else": (
        "failed",
        HOST,
        {"fail": "cuInit", "fail_with": 999},
        {},
        "cuInit failed with CUDA_ERROR_UNKNOWN",
    ),
}


@pytest.mark.parametrize("case", FINDINGS)
def test_doctor_and_health_give_the_same_finding(gpu, small, case, tmp_path):
    finding, files, settings, variables, pattern = FINDINGS[case]
    variables = variables | machine(tmp_path, files)
    gpu.set(**settings)
    code, report = gpu.doctor(**variables)
    assert (code, report["finding"]) == (1, finding) and re.search(pattern, report["fallback_reason"]), report
    assert report["fallback_reason"] in gpu.run("doctor", **variables).stderr
    with gpu.serve(small, **variables) as server:
        health = server.get("/health")
        assert (health["status"], health["fallback_reason"]) == (
            "degraded" if files else "ok",
            report["fallback_reason"],
        )
        assert server.evaluate(input=board(0))["backend"] == "cpu" and report["fallback_reason"] in server.log()
    refused = gpu.run("serve", small, "--port=0", "--backend=cuda", **variables)
    assert refused.returncode == 1 and report["fallback_reason"] in refused.stderr


def test_the_docs_list_every_finding():
    names = re.findall(
        r'"(\w+)"', (harness.ROOT / "model/backends/cuda/gpu/finding.c").read_text().split("names[]")[1].split("};")[0]
    )
    docs = (harness.ROOT / "docs/gpu.md").read_text()
    assert len(names) > 10 and [name for name in names if f"`{name}`" not in docs] == []


def test_a_healthy_machine(gpu, libraries, small, tmp_path):
    gpu.set(devices=2, architecture=170, free_mb=5000)  # newer than any nvcc, so it takes the PTX
    done = gpu.run("doctor", small, "--device=1", **machine(tmp_path, HOST))
    assert done.returncode == 0, done.stderr
    for pattern in (
        r"Driver +550\.54\.14, /.*libcuda\.so\.1",
        r"the driver supports 1\d\.\d; built with 1\d\.\d",
        r"cuBLAS +1\d\.0\.0, /.*libcublas",
        r"cuDNN +9\.\d+\.\d+ for CUDA 1\d, /.*libcudnn",
        r"Device 0 +Stand-in 0, compute capability 17\.0, 5000 MB free of 16384 MB\n",
        r"Device 1 .* \(chosen\)",
        "a test kernel was right",
        r"small runs on cu\w+ in fp\d\d\n",
    ):
        assert re.search(pattern, done.stdout), done.stdout


@pytest.mark.parametrize(
    ("name", "finding", "settings", "lacking", "pattern"),
    [
        ("cuBLAS", "library_missing", {}, "libcublas", "install cuBLAS"),
        ("cuBLAS", "library_wrong", {"cublas": 11}, None, "11.0.0, which is too old"),
        ("cuBLAS", "library_wrong", {"cublas": 15}, None, "needs a newer driver"),
        ("cuBLAS", "full", {"fail": "cublasCreate", "fail_with": 3}, None, "CUBLAS_STATUS_ALLOC_FAILED; free"),
        ("cuDNN", "library_missing", {}, "libcudnn", "install cuDNN 9"),
        ("cuDNN", "library_wrong", {}, "libcudnn_ops", "is incomplete"),
        ("cuDNN", "library_wrong", {"cudnn_cuda": 15000}, None, "needs a newer driver"),
        ("cuDNN", "library_wrong", {"fail": "cudnnCreate", "fail_with": 1002}, None, "VERSION_MISMATCH"),
    ],
)
def test_a_bad_library_is_named_and_done_without(
    gpu, libraries, small, tmp_path, name, finding, settings, lacking, pattern
):
    gpu.set(**settings)
    variables = machine(tmp_path, HOST) | ({"FAKE_MACHINE_LACKS": lacking} if lacking else {})
    code, report = gpu.doctor(small, **variables)
    (library,) = [library for library in report["libraries"] if library["name"] == name]
    assert (code, library["finding"]) == (0, finding) and pattern in library["reason"], report
    if name == "cuDNN":
        assert report["model"]["backend"] == "cuda"
        for command in (["doctor"], ["serve", small, "--port=0"]):
            refused = gpu.run(*command, "--backend=cudnn", **variables)
            assert refused.returncode == 1 and library["reason"] in refused.stderr


def assert_serves_on_each_fallback(model, finding, **variables):
    report = json.loads(harness.run("doctor", "--json", **variables).stdout)
    assert report["finding"] == finding
    for fallback in ("cpu", "blas"):
        with harness.Server(model, "--fallback", fallback, "--expect-gpu", **variables) as server:
            health = server.get("/health")
            assert (health["status"], health["fallback_reason"]) == ("degraded", report["fallback_reason"])
            assert server.evaluate(input=board(0))["backend"] == health["backend"] == fallback
            assert server.get("/health/ready") == {"status": "degraded"}
    return report["fallback_reason"]


def test_the_toolkits_real_stub(gpu, small, tmp_path):
    cache = (harness.BINARY.parent / "CMakeCache.txt").read_text()
    stubs = sorted(Path(re.search("BOARDEVAL_CUDA_ROOT:INTERNAL=(.*)", cache)[1]).glob("**/stubs/libcuda.so"))
    if not stubs:
        pytest.skip("this toolkit has no stub library")
    (tmp_path / "libcuda.so.1").symlink_to(stubs[0])
    assert str(stubs[0].resolve()) in assert_serves_on_each_fallback(
        small, "stub_library", LD_LIBRARY_PATH=str(tmp_path)
    )


def test_no_driver_at_all(gpu, small, tmp_path):
    hiding = machine(tmp_path, {}) | NO_LIBRARY if harness.SERVING == "degraded" else {}
    assert "libcuda.so.1" in assert_serves_on_each_fallback(small, "no_driver", **hiding) or hiding


def test_a_build_without_nvcc_says_how_to_get_it(small, tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "BINARY", harness.BINARY.parent / "boardeval_without_cuda")
    assert "scripts/get-nvcc" in assert_serves_on_each_fallback(small, "not_built", **machine(tmp_path, HOST))
