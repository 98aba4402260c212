"""`search` in the Python and C clients, against the built-in network and a server that misbehaves."""

import asyncio
import json

import boardeval
import harness
import numpy as np
import pytest
from c_programs import run
from scripted_server import BUSY, WHO

ENDLESS = {"moves": "44", "time_ms": 500_000}
BEST = {"move": "a", "visits": 2, "prior": 1, "value": 0, "target": 1, "line": ["a"], "new": 1}
RESULT = {"move": "a", "visits": 3, "candidates": [BEST], "new": 1}


@pytest.fixture(scope="module")
def server():
    with harness.Server() as running:
        running.url = f"http://127.0.0.1:{running.port}"
        yield running


def stream_of(*events):
    return 200, b": a comment\r\n\r\n" + b"".join(b"data: %s\r\n\r\n" % json.dumps(each).encode() for each in events)


def wait_until_idle(server):
    harness.wait_until(lambda: server.metrics()["active_searches"] == 0)


def blocking(url, limit=None, **fields):
    results = []
    with boardeval.Client(url) as client:
        for result in client.search(stream=True, **fields):
            results.append(result)
            if len(results) == limit:
                break
        client.health()
    return results


def asynchronous(url, limit=None, **fields):
    async def collect():
        results = []
        async with boardeval.AsyncClient(url) as client:
            async for result in await client.search(stream=True, **fields):
                results.append(result)
                if len(results) == limit:
                    break
            await client.health()
        return results

    return asyncio.run(collect())


def test_python_results(server):
    async def ask():
        async with boardeval.AsyncClient(server.url) as client:
            return await client.search(moves="121212"), await client.search_batch(positions, visits=20)

    positions = [{"moves": np.array([0, 1] * 3), "legal": range(5, 7)}, {"moves": "1212121"}]
    with boardeval.Client(server.url) as client:
        answers = [(client.search(moves="121212"), client.search_batch(positions, visits=20)), asyncio.run(ask())]
        with pytest.raises(TypeError, match="search_batch"):
            client.search(positions=positions)
        with pytest.raises(TypeError, match="one position"):
            client.search_batch(positions, stream=True)
    for won, (narrowed, over) in answers:
        assert (won.move, won.action, won.proven, won.wdl.tolist()) == ("1", 0, "win", [1, 0, 0])
        assert (won.candidates[0].line, won.model, won.partial) == (["1"], "connect4", False)
        assert ({candidate.action for candidate in narrowed.candidates}, narrowed.model) == ({5, 6}, "connect4")
        assert (over.terminal, over.move, over.candidates) == ("loss", None, [])


@pytest.mark.parametrize("stream", [blocking, asynchronous])
def test_python_streams(server, stream):
    *progress, last = stream(server.url, moves="44", time_ms=400)
    assert progress and all(each.partial and each.visits <= last.visits for each in progress) and not last.partial
    assert [each.partial for each in stream(server.url, limit=1, **ENDLESS)] == [True]
    wait_until_idle(server)
    for fields, code in [({"timeout_ms": 30}, "timeout"), ({"visits": 0}, "bad_value")]:
        with pytest.raises(boardeval.ServerError) as caught:
            stream(server.url, **ENDLESS, **fields)
        assert caught.value.code == code


@pytest.mark.parametrize("stream", [blocking, asynchronous])
def test_python_streams_retry_a_refusal_and_notice_a_missing_end(scripted, stream):
    partial = RESULT | WHO | {"partial": True}
    scripted.script = [BUSY, stream_of(partial, RESULT | WHO), scripted.otherwise, stream_of(partial)]
    assert [(each.move, each.partial) for each in stream(scripted.url, moves=[])] == [("a", True), ("a", False)]
    with pytest.raises(boardeval.TransportError, match="broke off"):
        stream(scripted.url, moves=[])


def search_in_c(url, moves, reports, **options):
    words = [word for name, value in options.items() for word in (name, json.dumps(value))]
    *lines, afterwards = run("c_client_search", url, moves, reports, *words).splitlines()
    assert afterwards == "afterwards healthy"
    return [line.split() for line in lines]


def test_c(server):
    assert search_in_c(server.url, "121212", 0, stream=True) == [["result", "1", "1", "1"]]
    *progress, last = search_in_c(server.url, "44", 1000, time_ms=400)
    assert progress and all(kind == "progress" and int(visits) <= int(last[2]) for kind, _, visits, _ in progress)
    assert last[0] == "result"
    seen, kept = search_in_c(server.url, "44", 1, time_ms=500_000)
    assert kept == ["result", *seen[1:]]
    wait_until_idle(server)
    assert search_in_c(server.url, "44", 1000, time_ms=500_000, timeout_ms=30)[-1] == ["error", "200", "timeout"]
    assert search_in_c(server.url, "44", 1000, visits=0) == [["error", "400", "bad_value"]]


def test_c_retries_a_refusal_and_notices_a_missing_end(scripted):
    whole = {"results": [RESULT], **WHO}
    scripted.script = [BUSY, stream_of(whole | {"partial": True}, whole)]
    assert [line[0] for line in search_in_c(scripted.url, "", 9)] == ["progress", "result"]
    scripted.script = [stream_of(whole | {"partial": True})]
    assert search_in_c(scripted.url, "", 9)[-1] == ["error", "0", "transport"]
