"""The wheel and the git URL, as a user with only Python installs them in a fresh Debian. They need root."""

import json
import re
import shutil
import subprocess
import zipfile

import harness
import pytest
from fresh_roots import assert_serves, copy_source, inside, install, needs_root, passes, run

pytestmark = needs_root

# What every system that the wheel's tag admits has.
SYSTEM_LIBRARIES = {"ld-linux-x86-64", "ld-linux-aarch64", "libc", "libm", "libgcc_s", "libz"}
USE_A_LOCAL_SERVER = """
import boardeval, json, pathlib
with boardeval.LocalServer(backend="blas") as server:
    move = server.client.search(moves="121212", visits=50).move
    mapped = pathlib.Path(f"/proc/{server.pid}/maps").read_text()
print(json.dumps([boardeval.__version__, move, mapped]))
"""


@pytest.fixture(scope="module")
def wheel():
    passes(harness.ROOT / "scripts/package-wheel")
    (path,) = (harness.ROOT / "build-wheel").glob("*.whl")
    return path


@pytest.fixture
def root(fresh):
    root = fresh("python")
    install(root, "python3 python3-venv")
    run(root, "python3 -m venv /env")
    return root


def assert_works(root):
    """With the environment not activated. Returns the libraries that the server took from outside it."""
    assert_serves(inside(root, "exec /env/bin/boardeval serve --port 0", user="65534:65534"))
    (root / "use.py").write_text(USE_A_LOCAL_SERVER)
    version, move, mapped = json.loads(run(root, "/env/bin/python /use.py"))
    assert move == "1"
    assert run(root, "/env/bin/boardeval --version") == f"boardeval {version}\n"
    assert f"Version: {version}\n" in run(root, "/env/bin/pip show boardeval")
    return set(re.findall(r" (?!/env/)/\S*/([^/\s]+?)\.so", mapped))


def doctor(root):
    return json.loads(run(root, "/env/bin/boardeval doctor --json || true"))


def test_it_is_small_and_has_a_licence_for_each_library(wheel):
    print(f"\n{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB")
    assert wheel.stat().st_size < 30e6 and "py3-none-manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = "\n".join(archive.namelist())
    libraries = set(re.findall(r"/(lib[a-z]+)[^/\n]*\.so", names))
    licences = re.findall(r"/licenses/bundled/(lib.*)\.txt", names)
    assert {"libmicrohttpd", "libopenblas"} <= libraries
    for library in libraries:
        assert any(licence.startswith(library.replace("libcrypto", "libssl")) for licence in licences), library
    assert "/licenses/LICENSE" in names and "/licenses/bundled/LGPL-2.1" in names


def test_the_wheel_needs_only_python(wheel, root):
    shutil.copy(wheel, root)
    run(root, f"! command -v cc && /env/bin/pip install /{wheel.name}")
    from_the_system = assert_works(root)
    assert "libc" in from_the_system and from_the_system <= SYSTEM_LIBRARIES


def test_an_extra_brings_cublas_and_cudnn(wheel, root):
    built = json.loads(harness.run("doctor", "--json").stdout)["build"]
    if not (harness.ROOT / "build/kernels.fatbin").exists():
        pytest.skip("there is no nvcc")
    shutil.copy(wheel, root)
    run(root, f"/env/bin/pip install /{wheel.name}")
    report = doctor(root)
    assert report["build"]["cuda"] == built["cuda"] and "sm_90" in report["build"]["architectures"]
    assert {library["finding"] for library in report["libraries"]} == {"library_missing"}

    run(root, f"/env/bin/pip install --no-cache-dir '/{wheel.name}[cuda{built['cuda'].partition('.')[0]}]'")
    libraries = doctor(root)["libraries"]
    print(*(f"\n{library['name']} {library['version']}" for library in libraries))
    assert [library["name"] for library in libraries] == ["cuBLAS", "cuDNN"]
    for library in libraries:
        assert library["finding"] == "ok" and "/site-packages/nvidia/" in library["path"], library


def test_a_git_url_names_what_is_missing_and_then_builds(root):
    install(root, "git")
    copy_source(root / "repository")
    run(root, "cd /repository && git init && git add . && git -c user.name=test -c user.email= commit -m source")
    command = "/env/bin/pip install git+file:///repository"

    def missing():
        done = subprocess.run(inside(root, command), capture_output=True, text=True)
        assert done.returncode == 1
        return re.search(r"apt-get install (.*)", done.stdout + done.stderr)[1].split()

    packages = missing()
    packages.remove("libmicrohttpd-dev")
    install(root, " ".join(packages))
    assert missing() == ["libmicrohttpd-dev"]

    install(root, "libmicrohttpd-dev")
    run(root, f"{command} && rm -r /repository")
    assert_works(root)
