"""A Triton repository, managed by Triton's own client."""

import numpy as np
import pytest
import tritonclient.http as triton
from harness import Peer, Server, assert_close, board, small_tower
from tritonclient.utils import InferenceServerException

CLIENT, ADMIN = ({"Authorization": f"Bearer {key}"} for key in ("client", "admin"))


def test_it_lists_loads_queries_and_unloads(tmp_path):
    def add_version(name, version):
        (tmp_path / f"models/{name}/{version}").mkdir(parents=True)
        (tmp_path / f"models/{name}/config.pbtxt").write_text(f'name: "{name}"\nbackend: "onnxruntime"\n')
        return small_tower(version).save(tmp_path / f"models/{name}/{version}/model.onnx")

    def states():
        index = client.get_model_repository_index(CLIENT)
        return {entry["name"]: (entry["state"], entry.get("version")) for entry in index}

    def assert_answers_as(path, **options):
        planes = np.stack([board(0), board(1)])
        given = triton.InferInput("planes", planes.shape, "FP32").set_data_from_numpy(planes)
        result = client.infer(path.parent.parent.name, [given], headers=dict(CLIENT), **options)
        assert result.get_response()["model_version"] == path.parent.name
        for name, numbers in Peer(path)({"planes": planes}).items():
            assert_close(result.as_numpy(name), numbers)

    for key in ("client", "admin"):
        (tmp_path / key).write_text(key)
    first = add_version("net", 1)
    flags = [f"--api-key-file={tmp_path}/client", f"--admin-key-file={tmp_path}/admin", "--cache-mb=0"]
    with (
        Server(tmp_path / "models", *flags) as server,
        triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client,
    ):
        assert {"model_repository", "statistics"} <= set(client.get_server_metadata(CLIENT)["extensions"])
        second, other = add_version("net", 2), add_version("other", 3)
        assert states() == {"net": ("READY", "1"), "other": ("UNAVAILABLE", None)}
        assert_answers_as(first, model_version="1")

        for call in (client.load_model, client.unload_model):
            with pytest.raises(InferenceServerException, match="admin key"):
                call("net", CLIENT)
        for name in ("net", "other"):
            client.load_model(name, ADMIN)
        assert states() == {"net": ("READY", "2"), "other": ("READY", "3")}
        assert_answers_as(second)
        for algorithm in ("gzip", "deflate"):
            assert_answers_as(other, request_compression_algorithm=algorithm, response_compression_algorithm=algorithm)
        with pytest.raises(InferenceServerException, match="only from its own folders"):
            client.load_model("net", ADMIN, config="{}")

        (statistics,) = client.get_inference_statistics("other", "3", CLIENT)["model_stats"]
        assert (statistics["inference_count"], statistics["inference_stats"]["success"]["count"]) == (4, 2)
        assert client.get_inference_statistics(headers=CLIENT)["model_stats"][1] == statistics

        client.unload_model("net", ADMIN)
        assert states()["net"] == ("UNAVAILABLE", None) and not client.is_model_ready("net")
        with pytest.raises(InferenceServerException, match="is not loaded"):
            assert_answers_as(second)
        assert_answers_as(other)
