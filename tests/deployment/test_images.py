"""Builds docker/Dockerfile with buildah, on bases that are made here, and runs the images. They need root."""

import json
import os
import re
import shlex
import shutil

import harness
import pytest
from fresh_roots import assert_serves, copy_source, inside, install, needs_root, passes, run

pytestmark = needs_root

DOCKERFILE = harness.ROOT / "docker/Dockerfile"
TOOLKIT = harness.ROOT / "build-deployment/cuda"

# Ubuntu 24.04's packages that Debian 12 has under other names.
RENAMED = {"libmicrohttpd12t64": "libmicrohttpd12", "libzip4t64": "libzip4"}


@pytest.fixture
def buildah(fresh, tmp_path):
    """With a store of its own. These settings need no daemon, no overlay mounts and no container runtime."""
    store = ["--root", tmp_path / "store", "--runroot", tmp_path / "state", "--storage-driver=vfs"]
    variables = os.environ | {"BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}
    return lambda *arguments: passes("buildah", *store, *arguments, env=variables).strip()


def base_of(stage):
    return re.search(rf"^FROM (\S+) AS {stage}$", DOCKERFILE.read_text(), re.MULTILINE)[1]


def make_base(buildah, root, name):
    container = buildah("from", "scratch")
    passes("cp", "-aT", root, buildah("mount", container))
    buildah("config", "--env", "PATH=/usr/local/cuda/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, name)


def build(buildah, target, context):
    """Returns a container of the image."""
    copy_source(context)
    buildah("build", "--pull-never", "-f", "docker/Dockerfile", "--target", target, "-t", target, context)
    return buildah("from", "--pull-never", target)


def assert_runs(buildah, container, while_serving):
    """The image's own command, user and variables, on a read-only root, and then its own health check."""
    assert buildah("run", container, "id", "-u") == "10001"
    image = json.loads(buildah("inspect", container))["Docker"]["config"]
    variables = dict(pair.split("=", 1) for pair in image["Env"])
    assert variables["BOARDEVAL_HOST"] == "0.0.0.0"
    variables |= {"BOARDEVAL_HOST": "127.0.0.1", "BOARDEVAL_PORT": "0"}  # it shares this machine's network

    def health_check(port):
        address = ["--env", "BOARDEVAL_HOST=127.0.0.1", "--env", f"BOARDEVAL_PORT={port}"]
        buildah("run", *address, container, *image["Healthcheck"]["Test"][1:])

    def check(port):
        health_check(port)
        while_serving(harness.Client(port))
        ports.append(port)

    ports = []
    start = "exec " + shlex.join(image["Entrypoint"] + image["Cmd"])
    assert_serves(inside(buildah("mount", container), start, user=image["User"], read_only=True, **variables), check)
    with pytest.raises(AssertionError, match="boardeval: "):
        health_check(ports[0])


def test_the_cpu_image(buildah, debian, tmp_path):
    make_base(buildah, debian, base_of("cpu"))
    container = build(buildah, "cpu", tmp_path / "context")

    def is_healthy(client):
        assert client.get("/health")["status"] == harness.SERVING

    assert_runs(buildah, container, is_healthy)
    assert_serves(inside(buildah("mount", container), "exec boardeval serve --port 0 --backend blas"))


def offer_empty_packages(root, dependencies):
    for name, dependency in dependencies.items():
        control = root / "offered" / name / "DEBIAN/control"
        control.parent.mkdir(parents=True)
        control.write_text(
            f"Package: {name}\nVersion: 1\nArchitecture: all\nDepends: {dependency}\n"
            "Maintainer: nobody\nDescription: a stand-in\n"
        )
        passes("dpkg-deb", "--build", root / "offered" / name)
    (root / "offered/Packages").write_text(passes("dpkg-scanpackages", ".", cwd=root / "offered"))
    (root / "etc/apt/sources.list.d/offered.list").write_text("deb [trusted=yes] file:/offered ./\n")


def test_the_gpu_image_on_a_stand_in_base(buildah, fresh, tmp_path):
    """The stand-ins are Debian 12 with NVIDIA's CUDA 12.8 from conda-forge, and Ubuntu's names of packages."""
    if not TOOLKIT.exists():
        pytest.skip("there is no micromamba, to get CUDA 12.8")

    devel = fresh("devel")
    not_for_compiling = shutil.ignore_patterns("libcublas*", "libcudnn*", "libnvrtc*", "libstdc++*", "libgcc*")
    shutil.copytree(TOOLKIT, devel / "usr/local/cuda", symlinks=True, ignore=not_for_compiling)
    make_base(buildah, devel, base_of("gpu-build"))

    runtime = fresh("runtime")
    offer_empty_packages(runtime, RENAMED | {"cuda-compat-12-8": "libc6"})
    install(runtime, "cuda-compat-12-8")
    make_base(buildah, runtime, base_of("gpu"))

    container = build(buildah, "gpu", tmp_path / "context")

    def is_degraded(client):
        health = client.get("/health")
        assert health["status"] == "degraded" and "NVIDIA driver" in health["fallback_reason"]

    assert_runs(buildah, container, is_degraded)
    root = buildah("mount", container)
    assert "cuda-compat" not in run(root, "dpkg-query --show")

    # The libraries come last, since this store copies the whole image at each step.
    libraries = f"{root}/usr/local/cuda/lib64"
    os.makedirs(libraries)
    for pattern in ("libcublas*.so.12", "libcudnn*.so.9"):
        passes("cp", "-L", *TOOLKIT.glob(f"lib/{pattern}"), libraries)
    report = json.loads(buildah("run", container, "sh", "-c", "boardeval doctor --json || true"))
    assert report["build"]["cuda"] == "12.8"
    assert {"sm_70", "sm_90", "sm_120"} <= set(report["build"]["architectures"].split())
    assert [(each["name"], each["finding"]) for each in report["libraries"]] == [("cuBLAS", "ok"), ("cuDNN", "ok")]
