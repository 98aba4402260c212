"""Each key's limits on positions and visits. tests/server/allowances_test.c has how they refill."""

import signal
from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np
import pytest
from harness import Client, Server, wait_until

START = {"moves": []}


def post(client, key, path="/evaluate", **body):
    return client.request("POST", path, body, {"Authorization": f"Bearer {key}"})


def evaluate(client, key, count):
    return post(client, key, positions=[START] * count)[0]


def serve(tmp_path, keys, *flags):
    (tmp_path / "api").write_bytes(keys.encode())
    (tmp_path / "admin").write_text("root\n")
    return Server(f"--api-key-file={tmp_path}/api", f"--admin-key-file={tmp_path}/admin", *flags)


def test_every_route_counts_positions(tmp_path):
    planes = {"name": "planes", "shape": [2, 2, 6, 7], "datatype": "FP32", "data": np.zeros(168)}
    calls = [
        ("/evaluate", {"positions": [START] * 2}),
        ("/evaluate", START | {"symmetry": "average"}),
        ("/search", {"positions": [START] * 2, "visits": 2}),
        ("/v2/models/connect4/infer", {"inputs": [planes]}),
        ("/v2/models/connect4/versions/1/infer", {"inputs": [planes]}),
    ]
    with serve(tmp_path, "0\n1\n2\n3\n4\n", "--positions-per-minute=2") as server:
        for key, (path, body) in enumerate(calls):
            assert post(server, key, path, **body)[0] == 200
            status, reply = post(server, key, path, **body)
            assert status == 429 and "2 positions a minute" in str(reply["error"])
            assert 30 < int(server.headers["Retry-After"]) <= 60
            assert post(server, key, **START)[1]["error"]["code"] == "rate_limited"
        assert post(server, 0, "/search", stream=True, **START)[0] == 429
        assert server.request("GET", "/models", headers={"Authorization": "Bearer 0"})[0] == 200
        assert evaluate(server, "root", 100) == 200


def test_a_key_has_limits_of_its_own(tmp_path):
    keys = (
        "\ufeffplain # positions-per-minute=9\r\n"
        "few\tPositions-Per-Minute=1  visits-per-minute=5 # a trial\r\n"
        "free positions-per-minute=unlimited\r\n"
        "a=b#c\r\n"
    )
    with serve(tmp_path, keys, "--positions-per-minute=3") as server:
        for key, most in [("plain", 3), ("few", 1), ("a=b#c", 3)]:
            assert [evaluate(server, key, count) for count in (most + 1, most, 1)] == [413, 200, 429]
        assert evaluate(server, "free", 100) == evaluate(server, "free", 100) == 200
        assert "visits-per-minute" in post(server, "few", "/search", visits=6, **START)[1]["error"]["message"]

        (tmp_path / "api").write_text("new\nfew positions-per-minute=unlimited\nplain\n")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: evaluate(server, "new", 1) == 200)
        assert (evaluate(server, "few", 100), evaluate(server, "plain", 3)) == (200, 429)


def test_with_no_keys_all_callers_share_one_limit():
    with Server("--positions-per-minute=2") as server:
        assert [evaluate(Client(server.port), key, 1) for key in "abc"] == [200, 200, 429]
        assert server.metrics()['requests_total{model="connect4",status="429"}'] == 1


@pytest.mark.threads
def test_callers_at_once_get_no_more_than_the_limit():
    with Server("--positions-per-minute=4") as server, ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda path: post(Client(server.port), "", path, **START)[0], ["/evaluate", "/search"] * 8)
        assert sorted(statuses) == [200] * 4 + [429] * 12


def test_refusals_cost_nothing():
    with Server("--positions-per-minute=3", "--max-searches=1") as server:
        busy = Client(server.port)
        busy.send("POST", "/search", START | {"time_ms": 60_000})
        wait_until(lambda: server.metrics()["active_searches"] == 1)
        for _ in range(3):
            assert post(server, "", moves="9")[0] == post(server, "", "/search", moves="9")[0] == 400
            assert post(server, "", "/search", **START)[0] == 503
        assert (evaluate(server, "", 2), evaluate(server, "", 3)) == (200, 429)


@pytest.mark.threads
def test_visits_are_counted_as_they_are_made(tmp_path):
    def search(key, **body):
        return post(server, key, "/search", **body)

    with serve(tmp_path, "a\nb\nc\n", "--visits-per-minute=1000") as server:
        for method in ("puct", "gumbel"):
            reply = search("a", visits=500, method=method, **START)[1]
            assert reply["visits"] == 500 and "cut_short" not in reply
        assert "1000 visits a minute" in search("a", visits=1000, **START)[1]["error"]["message"]
        assert evaluate(server, "a", 10) == 200

        for _ in range(5):
            assert search("b", moves="121212", visits=600)[1]["proven"] == "win"

        reply = search("c", time_ms=60_000, **START)[1]
        assert reply["cut_short"] == "visits-per-minute" and 1000 <= reply["visits"] < 2000
        assert search("c", time_ms=10, **START)[0] == 429


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("secret positions-per-minute=0", "bad positions-per-minute"),
        ("secret visits-per-minute=1e6", "a whole number"),
        ("secret visits-per-minute=", "a whole number"),
        ("secret visits=5", "visits-per-minute=N"),
        ("secret\nvisits-per-minute=5", "after its key"),
    ],
)
def test_a_bad_limit_stops_the_start(tmp_path, line, words):
    (tmp_path / "api").write_text(line)
    done = harness.run("serve", "--port=0", f"--api-key-file={tmp_path}/api")
    assert done.returncode == 1 and words in done.stderr and "secret" not in done.stderr


def test_a_bad_flag_is_a_misuse():
    done = harness.run("serve", "--port=0", "--visits-per-minute=0")
    assert done.returncode == 2 and "or unlimited" in done.stderr
