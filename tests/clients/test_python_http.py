"""The Python clients' own HTTP, against replies as proxies write them, with http.client as the reference."""

import asyncio
import http.client
import io
import json
import ssl
import subprocess
import types

import boardeval
import harness
import pytest
from boardeval._base import Settings
from boardeval._http import Endpoint, Reply
from scripted_server import HANG, WHO, ScriptedServer

pytestmark = pytest.mark.release_only

OK = b"HTTP/1.1 200 OK\r\n"
REPLIES = [
    OK + b"Content-Length: 9\r\n\r\nab\r\n\r\ncde",
    b"HTTP/1.1 429\r\nretry-after:7 \r\nCONTENT-LENGTH:  0\r\n\r\n",
    b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Connection: Close\r\nContent-Length: 1\r\n\r\na",
    OK + b"Transfer-Encoding: Chunked\r\n\r\nA;x=y\r\n0\r\n3456789\r\n1\r\nb\r\n0\r\nTrailer: 1\r\n\r\n",
    OK + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    b"HTTP/1.1 204 No Content\r\n\r\n",
    b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.0 502 Bad Gateway\r\n\r\nuntil the end",
]


def read(data, step):
    reply, stream = Reply(), io.BytesIO(data)
    while not reply.is_whole:
        reply.feed(stream.read(step))
    return reply


@pytest.mark.parametrize("data", REPLIES, ids=range(len(REPLIES)))
def test_a_reply_reads_the_same_in_pieces_of_any_size(data):
    peer = http.client.HTTPResponse(types.SimpleNamespace(makefile=lambda mode: io.BytesIO(data)))
    peer.begin()
    expected = peer.status, peer.read(), not peer.will_close, peer.getheader("Retry-After", "").strip()
    for step in range(1, len(data) + 1):
        reply = read(data, step)
        assert (reply.status, reply.take_body(), reply.leaves_connection_usable, reply.retry_after or "") == expected


@pytest.mark.parametrize("data", REPLIES[:-1], ids=range(len(REPLIES) - 1))
def test_a_reply_that_is_cut_anywhere_fails(data):
    for length in range(len(data)):
        with pytest.raises(http.client.HTTPException):
            read(data[:length], 1000)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 fine\r\n\r\n", "in place of a number"),
        (OK + b"Content-Length: -1\r\n\r\n", "in place of a number"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", "in place of a number"),
        (OK + b"A: b\r\n" * 100_000, "headers of over"),
    ],
    ids=range(5),
)
def test_a_bad_reply_is_named(data, words):
    with pytest.raises(http.client.HTTPException, match=words):
        read(data, 1 << 16)


def test_bytes_after_a_reply_end_its_connection():
    assert not read(REPLIES[0] + OK, 1000).leaves_connection_usable


@pytest.mark.parametrize(
    ("url", "port", "start"),
    [
        ("https://bücher.example/a b", 443, b"GET /a%20b/models HTTP/1.1\r\nHost: xn--bcher-kva.example\r\n"),
        ("http://[::1]:81/a%2Fb", 81, b"GET /a%2Fb/models HTTP/1.1\r\nHost: [::1]:81\r\n"),
    ],
)
def test_a_request_names_its_host(url, port, start):
    endpoint = Endpoint(Settings(url, None, None, None, 1, 1))
    assert endpoint.port == port and endpoint.request("GET", "/models", None).startswith(start)


def test_large_bodies_pass_both_ways(connect, scripted):
    scripted.otherwise = (200, {"memory": "b" * 3_000_000, **WHO})
    assert connect(scripted.url).evaluate([1], memory="a" * 5_000_000).memory == "b" * 3_000_000
    assert scripted.seen[0].body["memory"] == "a" * 5_000_000


def test_tls_checks_the_certificate(connect, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)

    with server:
        url = server.url.replace("http", "https")
        with pytest.raises(boardeval.TransportError, match="certificate verify failed"):
            connect(url).evaluate([1])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        client = connect(url)
        assert [client.evaluate([1]).value for _ in range(2)] == [0.5, 0.5]
        assert len({seen.port for seen in server.seen}) == 1
        with pytest.raises(boardeval.TransportError, match="mismatch"):
            connect(url.replace("127.0.0.1", "localhost")).evaluate([1])


def test_a_cancelled_call_does_not_spoil_the_next(scripted):
    async def cancel_and_ask():
        async with boardeval.AsyncClient(scripted.url) as client:
            scripted.script = [HANG]
            call = asyncio.create_task(client.evaluate([1]))
            await asyncio.to_thread(harness.wait_until, lambda: not scripted.script)
            call.cancel()
            return await client.evaluate([1])

    assert asyncio.run(cancel_and_ask()).value == 0.5
    assert len({seen.port for seen in scripted.seen}) == 2


def test_a_429_is_waited_out_if_that_is_soon(connect, scripted):
    limited = json.dumps({"error": {"code": "rate_limited", "message": "retry in 30 s"}}).encode()
    scripted.script = [(429, limited, {"Retry-After": "0"}), scripted.otherwise, (429, limited, {"Retry-After": "30"})]
    client = connect(scripted.url)
    assert client.evaluate([1]).value == 0.5
    with pytest.raises(boardeval.ServerError, match="429 rate_limited"):
        client.evaluate([1])
    assert len(scripted.seen) == 3


def test_retry_after_is_long_enough_on_a_real_server():
    with harness.Server("--positions-per-minute=120") as server:
        client = boardeval.Client(f"http://127.0.0.1:{server.port}")
        client.evaluate_batch([{"moves": []}] * 120)
        assert len(client.evaluate_batch([{"moves": []}] * 4)) == 4
        assert server.metrics()['requests_total{model="connect4",status="429"}'] == 1
