"""The package and the README's commands, each in a fresh Debian. They need root."""

import re
import shutil
import subprocess

import harness
from fresh_roots import assert_serves, copy_source, inside, install, needs_root, passes, run

pytestmark = needs_root


def test_the_package(fresh):
    passes(harness.ROOT / "scripts/package")
    (package,) = (harness.ROOT / "build-package").glob("*.deb")
    root = fresh("package")
    shutil.copy(package, root / "boardeval.deb")
    install(root, "/boardeval.deb")
    assert_serves(inside(root, "exec boardeval serve --port 0 --fallback blas", user="65534:65534"))
    listed = subprocess.check_output(["dpkg-deb", "-c", package], text=True)
    for name in (
        "man1/boardeval.1",
        "system/boardeval.service",
        "include/boardeval.h",
        "include/boardeval_game.h",
        "libboardeval.so.1",
        "boardeval.pc",
    ):
        assert name in listed
    assert "ExecStart=/usr/bin/boardeval serve" in (root / "usr/lib/systemd/system/boardeval.service").read_text()
    has_kernels = "sm_" in run(root, "boardeval doctor || true")
    assert has_kernels == (harness.ROOT / "build/kernels.fatbin").exists()

    manual = root / "usr/share/doc/boardeval"
    links = re.findall(r"\]\(((?:docs|examples)/[^)#]+)", (manual / "README.md").read_text())
    assert links and all((manual / link).exists() for link in links)
    assert (manual / "examples/manifests/reversi-single-plane.json").exists()
    assert_the_defaults_work(root)


def assert_the_defaults_work(root):
    """With every line of the file in force, the unit's command serves as a user with no rights."""
    defaults = root / "etc/default/boardeval"
    text = re.sub(r"^#(?=[A-Z_]+=)", "", defaults.read_text(), flags=re.MULTILINE)
    defaults.write_text(text)
    install(root, "--reinstall /boardeval.deb")
    assert defaults.read_text() == text, "an upgrade keeps the operator's changes"

    variables = dict(re.findall(r"^([A-Z_]+)=(.*)", text, flags=re.MULTILINE))
    flags = run(root, "boardeval serve --help")
    for name in variables.keys() - {"MODELS"}:
        assert f"--{name.removeprefix('BOARDEVAL_').lower().replace('_', '-')}" in flags.split()
    shutil.copytree(harness.ROOT / "model/load/builtin", f"{root}{variables['MODELS']}")
    keys = root / variables.pop("BOARDEVAL_API_KEY_FILE").lstrip("/")
    assert not keys.exists(), "no key is shipped"
    (start,) = re.findall(r"^ExecStart=(.*)", (root / "usr/lib/systemd/system/boardeval.service").read_text(), re.M)
    variables |= {"BOARDEVAL_HOST": "127.0.0.1", "BOARDEVAL_PORT": "0"}
    assert_serves(inside(root, f"exec {start}", user="65534:65534", **variables))


def test_the_readmes_two_commands(fresh):
    readme = (harness.ROOT / "README.md").read_text()
    assert "    scripts/run\n" in readme and "    scripts/test\n" in readme
    root = fresh("readme")
    copy_source(root / "source")
    assert_serves(inside(root, "cd /source && exec scripts/run", BOARDEVAL_PORT="0"))
    print(*re.findall(r".*(?:passed|SKIPPED).*", run(root, "cd /source && scripts/test")), sep="\n")
