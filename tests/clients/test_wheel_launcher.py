"""The wheel's Python side, laid out around this build. tests/deployment builds and installs the real wheel."""

import json
import shutil
import subprocess
import sys

import boardeval
import harness
import pytest
import tomllib

pytestmark = pytest.mark.release_only

COMMAND = "import boardeval_server; boardeval_server.main()"


@pytest.fixture
def site(tmp_path):
    shutil.copytree(harness.ROOT / "packaging/wheel/boardeval_server", tmp_path / "boardeval_server")
    (tmp_path / "boardeval_server/boardeval").symlink_to(harness.BINARY)
    (tmp_path / "boardeval").symlink_to(harness.ROOT / "clients/python/src/boardeval")
    return tmp_path


def python(site, script, *arguments, **variables):
    variables = {"PYTHONPATH": str(site), "PATH": "", "CUDA_VISIBLE_DEVICES": ""} | variables
    return subprocess.run([sys.executable, "-c", script, *arguments], env=variables, stdout=subprocess.PIPE, text=True)


def test_both_packages_have_the_servers_version_and_the_same_needs():
    whole, client = (
        tomllib.loads((harness.ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "clients/python")
    )
    assert harness.run("--version").stdout.split()[1] == whole["version"] == boardeval.__version__
    assert (whole["dependencies"], whole["requires-python"]) == (client["dependencies"], client["requires-python"])
    assert client["optional-dependencies"].items() <= whole["optional-dependencies"].items()


def test_a_local_server_needs_nothing_on_the_path(site):
    script = "import boardeval\nwith boardeval.LocalServer() as s: print(s.client.search(moves='121212').move)"
    assert python(site, script).stdout == "1\n"
    assert python(site, script, BOARDEVAL_BINARY="/absent").returncode == 1


@pytest.mark.parametrize("folder", ["cu13", "cublas"])
def test_nvidias_packages_come_after_the_library_path(site, folder):
    stand_ins = harness.BINARY.parent / "stand_in"
    if not harness.has_stand_in("libcudnn.so.9"):
        pytest.skip("the build found no headers of cuBLAS and cuDNN")
    for name, pattern in ((folder, "libcublas*"), ("cudnn", "libcudnn*")):
        (site / "nvidia" / name / "lib").mkdir(parents=True)
        for library in stand_ins.glob(pattern):
            shutil.copy(library, site / "nvidia" / name / "lib")

    def folders(**variables):
        report = json.loads(python(site, COMMAND, "doctor", "--json", **variables).stdout)
        return [library["path"].rpartition("/")[0] for library in report["libraries"]]

    assert folders() == [f"{site}/nvidia/{folder}/lib", f"{site}/nvidia/cudnn/lib"]
    assert folders(LD_LIBRARY_PATH=str(stand_ins)) == [str(stand_ins.resolve())] * 2
