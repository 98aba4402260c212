"""scripts/gpu-check's folder, with a small tower, run on the stand-in by a Python that has no packages."""

import json
import runpy
import subprocess
import sys

import harness
import networks
import pytest

pytestmark = pytest.mark.release_only


@pytest.mark.slow
def test_it_passes_a_sound_gpu_and_fails_a_wrong_answer(gpu, tmp_path):
    kit = tmp_path / "kit"
    pack = runpy.run_path(harness.ROOT / "tests/gpu/check/pack.py")["pack"]
    pack(kit, {"tower": networks.TowerShape((3, 6, 7), actions=7, depth=1, width=8)})

    def run(*stages):
        command = [sys.executable, "-S", kit / "run.py", "--batches=1,3", "--seconds=0.02", *stages]
        environment = harness.environment(**gpu.variables | {"PATH": "", "BOARDEVAL_MAX_BATCH": "2"})
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = run()
    assert done.returncode == 0, done.stdout + done.stderr
    for line in ("ok     mask100000 on cuda in fp16", "requests a second", "(1.00x)", "no compute-sanitizer"):
        assert line in done.stdout

    path = kit / "cases/tower.json"
    case = json.loads(path.read_text())
    case["results"][2]["value"] += 0.1
    path.write_text(json.dumps(case))
    done = run("load")
    assert done.returncode == 1 and "FAILED" in done.stdout
