"""The server and its files, as other people's tools see them."""

import shutil
import urllib.request

import harness
import numpy as np
import pytest
import tritonclient.http as triton
from fresh_roots import passes
from harness import Peer, Server, assert_close
from tritonclient.utils import InferenceServerException

DOCKER = harness.ROOT / "docker"


@pytest.mark.parametrize("binary", [False, True])
def test_tritons_client(towers, binary, tmp_path):
    name = "chess-6x64se"
    planes = (np.random.default_rng(0).random((5, 112, 8, 8)) < 0.2).astype(np.float32)
    expected = Peer(towers[name])({"planes": planes})
    (tmp_path / "key").write_text("key")
    keyed = {"headers": {"Authorization": "Bearer key"}}
    with Server(towers[name], f"--api-key-file={tmp_path / 'key'}") as server:
        client = triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=4)
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready(name)
        assert not client.is_model_ready("other")
        assert "binary_tensor_data" in client.get_server_metadata(**keyed)["extensions"]
        assert client.get_model_metadata(name, **keyed)["inputs"][0]["shape"] == [-1, 112, 8, 8]
        assert client.get_model_config(name, "1", **keyed)["max_batch_size"] > 0
        given = triton.InferInput("planes", planes.shape, "FP32").set_data_from_numpy(planes, binary_data=binary)
        wanted = [triton.InferRequestedOutput(output, binary_data=binary) for output in expected]
        results = [
            client.infer(name, [given], outputs=wanted, request_id="7", **keyed),
            client.infer(name, [given], "1", **keyed),
        ]
        results += [pending.get_result() for pending in [client.async_infer(name, [given], **keyed) for _ in range(4)]]
        for result in results:
            assert result.as_numpy("policy").shape == (5, 1858)
            for output, numbers in expected.items():
                assert_close(result.as_numpy(output), numbers)
        assert results[0].get_response()["id"] == "7"
        with pytest.raises(InferenceServerException, match="the API key is missing"):
            client.infer(name, [given])
        client.close()


def test_schemathesis(tmp_path):
    with Server() as server:
        url = f"http://127.0.0.1:{server.port}/openapi.json"
        settings = harness.ROOT / "tests/deployment/schemathesis.toml"
        print(
            passes("schemathesis", "--config-file", settings, "run", url, "--checks=all", "--seed=1", cwd=tmp_path)[
                -900:
            ]
        )


def test_promtool():
    with Server() as server:
        server.evaluate(moves=[])
        server.request("POST", "/evaluate", b"{")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{server.port}/metrics"
        ) as reply:
            passes("promtool", "check", "metrics", input=reply.read().decode())
    passes("promtool", "check", "config", DOCKER / "prometheus.yml")


def test_hadolint():
    passes("hadolint", DOCKER / "Dockerfile")


@pytest.mark.parametrize("name", ["compose.gpu.yaml", "compose.replicas.yaml"])
def test_compose(name, tmp_path):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]):
        pytest.skip("there is no Docker Compose")
    assert str(tmp_path) in passes(
        *compose, "-f", DOCKER / name, "config", env=harness.environment(MODELS=str(tmp_path))
    )


def test_kubernetes_schemas():
    assert passes("kubernetes-validate", "--strict", DOCKER / "kubernetes.yaml").count("INFO") == 3
