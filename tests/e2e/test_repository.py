"""Triton's layout of folders and its repository and statistics calls, and NAME=PATH."""

import signal
import threading
import time

import harness
import jsonschema
import numpy as np
import onnx
import pytest
from harness import Client, Peer, Server, assert_close, board, small_tower, wait_until


def put(repository, name, version, seed, file="model.onnx"):
    path = repository / name / str(version) / file
    path.parent.mkdir(parents=True, exist_ok=True)
    small_tower(seed).save(path.with_name(".partial"))
    return path.with_name(".partial").rename(path)


def value_of(path):
    return Peer(path)({"planes": board(0)[None]})["value"]


def assert_serves(client, name, path):
    assert_close(client.evaluate(model=name, input=board(0))["value"], value_of(path))


def index(client, body=b""):
    status, reply = client.request("POST", "/v2/repository/index", body)
    assert status == 200, reply
    return [(entry["name"], entry.get("version"), entry["state"], entry["reason"]) for entry in reply]


def change(client, name, verb, body=b"{}", headers=None):
    return client.request("POST", f"/v2/repository/models/{name}/{verb}", body, headers)


def test_the_highest_version_serves(tmp_path):
    paths = {version: put(tmp_path, "net", version, seed) for seed, version in enumerate([9, 10, "011", "12b"])}
    (tmp_path / "net/13").mkdir()
    (tmp_path / "net/config.pbtxt").write_text('name: "net"\n')
    split = put(tmp_path, "2048", 1, 5, "model.onnx/model.onnx")
    onnx.save(onnx.load(split), split, save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "plan/1").mkdir(parents=True)
    (tmp_path / "plan/config.pbtxt").touch()

    with Server(tmp_path) as server:
        assert index(server) == [("2048", "1", "READY", ""), ("net", "10", "READY", "")]
        assert_serves(server, "net", paths[10])
        assert_serves(server, "2048", split)
        assert server.get("/v2/models/net")["versions"] == ["10"]
        digest = server.get("/models/net")["model_version"]
        for version, status in [(10, 200), (digest, 200), (9, 404), (1, 404)]:
            assert server.request("GET", f"/v2/models/net/versions/{version}/ready")[0] == status
        assert f"skipped {tmp_path}/plan" in server.log()

    for folder in (tmp_path / "net", f"{tmp_path}/net/", f"{tmp_path}/net/9/.."):
        reply = harness.evaluate(folder, {"input": board(0)})
        assert (reply["model"], reply["model_version"]) == ("net", digest)
    with Server(tmp_path / "net") as server:
        assert index(server) == [("net", "10", "READY", "")]


@pytest.mark.threads
def test_watching_follows_versions_up_and_down(tmp_path):
    def states():
        return [entry[1:3] for entry in index(server)]

    with Server(tmp_path, "--watch") as server:
        first = put(tmp_path, "net", 1, 1)
        wait_until(lambda: states() == [("1", "READY")])
        second = put(tmp_path, "net", 2, 2)
        wait_until(lambda: states() == [("2", "READY")])
        assert_serves(server, "net", second)

        put(tmp_path, "net", 3, 3).write_bytes(b"no network")
        wait_until(lambda: states() == [("2", "READY"), (None, "UNAVAILABLE")])
        assert "net/3/model.onnx" in index(server)[1][3]
        assert_serves(server, "net", second)

        (tmp_path / "net/3/model.onnx").unlink()
        second.unlink()
        wait_until(lambda: states() == [("1", "READY")])
        assert_serves(server, "net", first)
        first.unlink()
        wait_until(lambda: states() == [])


def test_load_and_unload(tmp_path):
    put(tmp_path, "a", 1, 1)
    with Server(tmp_path) as server:
        newer, other = put(tmp_path, "a", 2, 2), put(tmp_path, "b", 7, 3)
        brief = put(tmp_path, "c", 1, 4)
        assert len(index(server)) == 3
        brief.unlink()
        assert index(server) == [("a", "1", "READY", ""), ("b", None, "UNAVAILABLE", "unloaded")]
        assert index(server, {"ready": True}) == [("a", "1", "READY", "")]
        assert change(server, "a", "load")[0] == change(server, "b", "load", b"")[0] == 200
        assert_serves(server, "a", newer)
        assert_serves(server, "b", other)

        for _ in range(2):
            assert change(server, "a", "unload", {"parameters": {"unload_dependents": False}})[0] == 200
        status, reply = server.request("POST", "/evaluate", {"model": "a", "input": board(0)})
        assert status == 404 and "/v2/repository/models/a/load" in reply["error"]["message"]
        assert server.get("/models")["failed"] == []

        put(tmp_path, "b", 8, 5)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: index(server) == [("a", None, "UNAVAILABLE", "unloaded"), ("b", "8", "READY", "")])

        for name, verb, body, status, words in [
            ("c", "load", b"", 404, "no model"),
            ("c", "unload", b"", 404, "no model"),
            ("..", "load", b"", 404, "no model"),
            ("a", "load", {"parameters": {"config": "{}"}}, 400, "only from its own folders"),
            ("a", "load", {"parameters": {"file:1/model.onnx": "AA=="}}, 400, "only from its own folders"),
            ("a", "load", {"parameters": [1]}, 400, "an object"),
            ("b", "unload", b"[", 400, "JSON"),
        ]:
            got, reply = change(server, name, verb, body)
            assert got == status and words in reply["error"]
        assert index(server, {"ready": True}) == [("b", "8", "READY", "")]


def test_a_watcher_leaves_an_unloaded_model_alone(tmp_path):
    put(tmp_path, "a", 1, 1)
    with Server(tmp_path, "--watch") as server:
        change(server, "a", "unload")
        newer = put(tmp_path, "a", 2, 2)
        put(tmp_path, "b", 1, 3)
        wait_until(lambda: index(server)[-1] == ("b", "1", "READY", ""))
        assert index(server)[0] == ("a", None, "UNAVAILABLE", "unloaded")
        assert change(server, "a", "load")[0] == 200
        assert_serves(server, "a", newer)


@pytest.mark.threads
def test_an_unload_loses_no_accepted_request(slow):
    with Server(slow, "--backend=reference", "--cache-mb=0") as server:
        client, replies = Client(server.port), []
        client.send("POST", "/evaluate", {"positions": [{"input": board(0)}] * 24})
        reader = threading.Thread(target=lambda: replies.append(client.receive()))
        reader.start()
        wait_until(lambda: any(server.counts()[name] for name in ("queued_positions", "computed_positions")))
        assert change(server, "slow", "unload")[0] == 200
        reader.join()
    assert replies[0][0] == 200
    assert_close([result["value"] for result in replies[0][1]["results"]], np.repeat(value_of(slow), 24))


def test_only_an_admin_loads_and_unloads(small, tmp_path):
    for name in ("api", "admin"):
        (tmp_path / name).write_text(name)
    with Server(small, f"--api-key-file={tmp_path}/api", f"--admin-key-file={tmp_path}/admin") as server:
        for verb in ("unload", "load"):
            for key, status in [("", 401), ("api", 403), ("admin", 200)]:
                assert change(server, "small", verb, headers={"Authorization": f"Bearer {key}"})[0] == status
    with Server(small) as server:
        assert change(server, "small", "unload", headers={"X-Forwarded-For": "192.0.2.1"})[0] == 403


def test_a_folder_of_files_answers_as_it_would_without_subfolders(tmp_path):
    lone = small_tower(0).save(tmp_path / "net.onnx")
    put(tmp_path, "net", 1, 1)
    put(tmp_path, "runs", 100, 2)
    put(tmp_path, ".", 5, 3)
    with Server(tmp_path) as server:
        assert [entry[0] for entry in index(server)] == ["net", "runs"]
        assert_serves(server, None, lone)


def test_name_equals_path(tmp_path):
    first, second = put(tmp_path, "net", 1, 1), put(tmp_path, "net", 2, 2)
    with Server(f"old={first}", f"new={tmp_path}/net", "stats=connect4", "--default-model=old") as server:
        assert [entry[0] for entry in index(server)] == ["new", "old", "stats"]
        assert_serves(server, None, first)
        assert_serves(server, "new", second)
        assert server.get("/v2/models/stats")["name"] == "stats"
        put(tmp_path, "net", 1, 3)
        assert server.request("POST", "/models/old/reload")[1]["model"] == "old"
        assert_serves(server, "old", first)
    assert harness.evaluate(f"best={second}", {"input": board(0)})["model"] == "best"

    for arguments, words in [
        ([f"a={first}", f"a={second}"], 'both be the model "a"'),
        ([f"a={tmp_path}"], "a= names one model"),
        (["a=missing.onnx"], "a=missing.onnx"),
    ]:
        done = harness.run("serve", "--port=0", *arguments)
        assert done.returncode == 1 and words in done.stderr


def test_a_file_may_have_an_equals_sign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["epoch=3.onnx", "3.onnx"]):
        small_tower(seed).save(tmp_path / name)
    assert harness.inspect("epoch=3.onnx")["name"] == "epoch=3"


def test_statistics(small):
    with Server(small, "connect4") as server:
        start_ms = time.time() * 1000
        for seeds in ([0, 1, 2], [3], [3]):
            server.evaluate(model="small", positions=[{"input": board(seed)} for seed in seeds])
        server.request("POST", "/evaluate", {"model": "small", "input": [1]})
        everything = server.get("/v2/models/stats")
        idle, used = everything["model_stats"]
        assert server.get("/v2/models/small/stats") == server.get("/v2/models/small/versions/1/stats")
        assert server.get("/v2/models/small/stats") == {"model_stats": [used]}
        assert server.request("GET", "/v2/models/other/stats")[0] == 404
        jsonschema.validate(everything, server.get("/openapi.json") | {"$ref": "#/components/schemas/Statistics"})

    assert (idle["name"], idle["inference_count"], idle["last_inference"]) == ("connect4", 0, 0)
    assert start_ms - 100 < used["last_inference"] <= time.time() * 1000
    times, batches = used["inference_stats"], used["batch_stats"]
    counts = {name: times[name]["count"] for name in ("success", "fail", "queue", "compute_infer", "cache_hit")}
    assert counts == {"success": 3, "fail": 1, "queue": 4, "compute_infer": 4, "cache_hit": 1}
    assert (
        sum(batch["batch_size"] * batch["compute_infer"]["count"] for batch in batches) == used["inference_count"] == 4
    )
    assert sum(batch["compute_infer"]["count"] for batch in batches) == used["execution_count"]
    assert 0 < sum(batch["compute_infer"]["ns"] for batch in batches) < times["success"]["ns"]
