"""Several models in one server, and reloading them while it serves."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
from harness import Client, Peer, Server, assert_close, board, small_tower, wait_until

pytestmark = pytest.mark.threads


def value_of(path, seed):
    return Peer(path)({"planes": board(seed)[None]})["value"]


def ask_for_values(port, name):
    client = Client(port)
    return [client.evaluate(model=name, input=board(seed))["value"] for seed in range(20)]


def test_fifteen_models_serve_fifteen_processes(tmp_path):
    paths = [small_tower(seed).save(tmp_path / f"agent{seed}.onnx") for seed in range(15)]
    with Server(tmp_path) as server, multiprocessing.get_context("fork").Pool(15) as pool:
        answers = pool.starmap(ask_for_values, [(server.port, path.stem) for path in paths], chunksize=1)
        status, reply = server.request("POST", "/evaluate", {"input": board(0)})
        assert status == 400 and "--default-model" in reply["error"]["message"]
    for path, values in zip(paths, answers, strict=True):
        peer = Peer(path)
        assert_close(values, [peer({"planes": board(seed)[None]})["value"] for seed in range(20)])


def test_a_flood_on_one_model_does_not_starve_another(small, slow):
    with Server(small, slow, "--backend=reference", "--cache-mb=0", "--max-batch=4", "--max-queue=8000") as server:
        flood = Client(server.port)
        flood.send(
            "POST", "/evaluate", {"model": "slow", "positions": [{"input": board(0)}] * 8000, "timeout_ms": 4000}
        )
        wait_until(lambda: server.counts()["queued_positions"] > 0)
        assert_close(server.evaluate(model="small", input=board(1))["value"], value_of(small, 1))
        assert server.counts()["queued_positions"] > 4000


def test_a_tiny_network_counts_every_request_beside_a_slow_one_and_reloads(slow, tmp_path):
    """So the same model runs now on the HTTP thread, and now in a batch."""
    tiny = harness.echo_network(3).save(tmp_path / "tiny.onnx")

    def ask(number):
        client = Client(server.port)
        for step in range(100):
            scores = [number, step / 50, 0]
            assert_close(client.evaluate(model="tiny", input=scores)["policy"], harness.masked_softmax(scores))

    with Server(tiny, slow, "--cache-mb=0", "--threads=8") as server, ThreadPoolExecutor(4) as pool:
        ask(0)
        asking = pool.map(ask, range(1, 5))
        for seed in range(5):
            assert_close(server.evaluate(model="slow", input=board(seed))["value"], value_of(slow, seed))
            assert server.request("POST", "/models/tiny/reload")[0] == 200
        list(asking)
        metrics = server.metrics()
        assert server.counts()["computed_positions"] == 505
    assert metrics['requests_total{model="tiny",status="200"}'] == metrics['batch_size_sum{model="tiny"}'] == 500


def test_one_bad_file_in_a_folder_stops_no_other(small, tmp_path):
    (tmp_path / "Good.ONNX").write_bytes(small.read_bytes())
    (tmp_path / "bad.onnx").write_bytes(small.read_bytes()[:500])
    with Server(tmp_path) as server:
        assert server.evaluate(input=board(0))["model"] == "Good"
        assert [failure["name"] for failure in server.get("/models")["failed"]] == ["bad"]
        status, reply = server.request("POST", "/evaluate", {"model": "bad", "input": board(0)})
        assert status == 404 and "truncated" in reply["error"]["message"] and "truncated" in server.log()


def test_what_stops_the_server_from_starting(small, tmp_path):
    def failure(*arguments):
        done = harness.run("serve", "--port=0", *arguments)
        assert done.returncode == 1
        return done.stderr

    assert "holds no .onnx file" in failure(tmp_path)
    assert "cannot be read" in failure(small, tmp_path / "absent.onnx")
    assert 'did you mean "small"?' in failure(small, "--default-model", "smal")
    assert 'would both be the model "small"' in failure(small, small_tower().save(tmp_path / "small.onnx"))


def test_the_reload_route(tmp_path):
    path = small_tower(0).save(tmp_path / "net.onnx")
    with Server(tmp_path) as server:
        old = server.evaluate(input=board(0))
        small_tower(1).save(path)
        assert server.evaluate(input=board(0)) == old
        assert server.request("POST", "/models/net/reload", headers={"X-Forwarded-For": "127.0.0.1"})[0] == 403
        status, reloaded = server.request("POST", "/models/net/reload")
        new = server.evaluate(input=board(0))
        assert status == 200 and new["model_version"] == reloaded["model_version"] != old["model_version"]
        assert_close(new["value"], value_of(path, 0))
        assert server.request("POST", "/evaluate", {"input": board(0), "model_version": old["model_version"]})[0] == 409

        path.write_bytes(path.read_bytes()[:-100])
        status, reply = server.request("POST", "/models/net/reload")
        assert (status, reply["error"]["code"]) == (422, "bad_model") and server.evaluate(input=board(0)) == new
        assert server.request("POST", "/models/other/reload")[0] == 404
        small_tower(2).save(tmp_path / "other.onnx")
        assert server.request("POST", "/models/other/reload")[0] == 200


def test_a_reload_waits_out_a_half_written_file(tmp_path):
    path = small_tower(0).save(tmp_path / "net.onnx")
    contents = small_tower(1).model().SerializeToString()
    with Server(path) as server:
        with path.open("wb", buffering=0) as file:
            server.send("POST", "/models/net/reload")
            for start in range(0, len(contents), 200):
                file.write(contents[start : start + 200])
                threading.Event().wait(0.01)
        assert server.receive()[0] == 200
        assert_close(server.evaluate(input=board(0))["value"], value_of(path, 0))


def test_watch_loads_reloads_and_drops(tmp_path):
    def report():
        return server.get("/models")

    def version():
        return "".join(model["model_version"] for model in report()["models"])

    with Server(tmp_path, "--watch") as server:
        assert server.request("GET", "/health/ready") == (503, {"status": "loading"})
        path = small_tower(0).save(tmp_path / "net.onnx")
        wait_until(version)
        first = version()
        path.write_bytes(path.read_bytes()[:1000])
        wait_until(lambda: report()["failed"])
        assert server.evaluate(input=board(0))["model_version"] == first
        small_tower(1).save(path)
        wait_until(lambda: version() != first)
        assert_close(server.evaluate(input=board(0))["value"], value_of(path, 0))
        assert report()["failed"] == []
        harness.write_manifest(path, value=False)
        wait_until(lambda: "value" not in server.evaluate(input=board(0)))
        path.unlink()
        wait_until(lambda: not version())


@pytest.mark.parametrize("reloads", [30, pytest.param(1000, marks=pytest.mark.release_only)])
def test_reloads_under_load(reloads, tmp_path):
    path = tmp_path / "net.onnx"
    files, expected = [], {}
    for seed in range(3):
        files.append(small_tower(seed).save(path).read_bytes())
        expected[harness.inspect(path)["model_version"]] = [value_of(path, position) for position in range(9)]
    body = {"positions": [{"input": harness.packed("bits", board(position))} for position in range(9)]}
    stop = threading.Event()

    def keep_asking():
        client, seen = Client(server.port), set()
        while not stop.is_set():
            reply = client.evaluate(**body)
            assert_close([result["value"] for result in reply["results"]], expected[reply["model_version"]])
            seen.add(reply["model_version"])
        return seen

    # A request spans several batches, and without the cache each is computed while reloads go on.
    for cache_mb in (0, 1):
        stop.clear()
        with Server(path, "--max-batch=2", "--cache-mb", cache_mb) as server, ThreadPoolExecutor(3) as pool:
            clients = [pool.submit(keep_asking) for _ in range(3)]
            try:
                memory = reload_repeatedly(server, path, files, reloads, body)
            finally:
                stop.set()
            assert set.union(*(client.result() for client in clients)) == set(expected)
        assert reloads < 1000 or memory[-1] - memory[200] < 2


def reload_repeatedly(server, path, files, reloads, body):
    """Returns the server's resident megabytes after each."""
    memory = []
    for count in range(reloads):
        truncated = count % 25 == 7
        path.write_bytes(files[count % 3][: 40 * count % 4000] if truncated else files[count % 3])
        status, reply = server.request("POST", "/models/net/reload")
        assert status == (422 if truncated else 200)
        assert truncated or server.evaluate(**body)["model_version"] == reply["model_version"]
        memory.append(server.resident_megabytes())
    return memory
