"""Keys, origins and logs."""

import json

import harness
import pytest
from harness import Server, board

API, OLD, ADMIN = "api-3f9c1e", "api-old-77", "admin-b81d0a"
BODY = {"input": board(0)}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def key_flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "api").write_bytes(f"\ufeff{API} \r\n\r\n{OLD}\r\n".encode())
    (folder / "admin").write_text(ADMIN)
    return [f"--api-key-file={folder / 'api'}", f"--admin-key-file={folder / 'admin'}"]


@pytest.fixture(scope="module")
def guarded(small, key_flags):
    flags = [
        "--cors-origin=https://Games.example/",
        "--cors-origin=http://localhost:5173, http://[::1]:80,http://b.example",
    ]
    with Server(small, *key_flags, *flags, "--log-level=debug") as server:
        yield server
        assert not any(key in server.log() for key in (API, OLD, ADMIN)) and "POST /evaluate 401" in server.log()


@pytest.mark.parametrize(
    ("headers", "evaluating", "reloading"),
    [
        ({}, 401, 401),
        (bearer(""), 401, 401),
        (bearer(API[:-1]), 401, 401),
        (bearer(API + "x"), 401, 401),
        ({"Authorization": f"Basic {API}"}, 401, 401),
        (bearer(API), 200, 403),
        ({"authorization": f"bearer  {OLD}"}, 200, 403),
        (bearer(ADMIN) | {"X-Forwarded-For": "192.0.2.1"}, 200, 200),
    ],
)
def test_keys(guarded, headers, evaluating, reloading):
    assert guarded.request("POST", "/evaluate", BODY, headers)[0] == evaluating
    assert guarded.headers.get("WWW-Authenticate") == ("Bearer" if evaluating == 401 else None)
    assert guarded.request("POST", "/models/small/reload", headers=headers)[0] == reloading


def test_only_health_and_fixed_files_need_no_key(guarded):
    routes = guarded.get("/openapi.json")["paths"]
    for path, item in routes.items():
        ((method, operation),) = ((key, value) for key, value in item.items() if key != "parameters")
        status = guarded.request(method.upper(), path.format(name="small", version="1"))[0]
        assert status == (200 if operation.get("security") == [] else 401), path
        assert status == 401 or any(word in path for word in ("health", "ready", "openapi"))


def test_one_key_without_the_other(small, key_flags):
    with Server(small, key_flags[0]) as server:
        status, reply = server.request("POST", "/models/small/reload", headers=bearer(API))
        assert status == 403 and "--admin-key-file" in reply["error"]["message"]
    with Server(small, key_flags[1]) as server:
        assert server.evaluate(**BODY) and server.request("POST", "/models/small/reload")[0] == 401


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b" \n", "is empty"),
        (b"my secret", "with a space"),
        ("secret".encode("utf-16"), "UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_key_file_stops_the_start_and_is_not_quoted(small, content, complaint, tmp_path):
    if content is not None:
        (tmp_path / "secret").write_bytes(content)
    done = harness.run("serve", small, "--port=0", f"--api-key-file={tmp_path / 'secret'}")
    assert done.returncode == 1 and complaint in done.stderr and "secret" not in done.stderr


@pytest.mark.parametrize("origin", ["https://games.example", "http://localhost:5173", "http://b.example"])
def test_an_allowed_page_can_read_answers_and_errors(guarded, origin):
    asking = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert guarded.request("OPTIONS", "/evaluate", headers=asking) == (204, None)
    assert guarded.headers["Access-Control-Allow-Origin"] == origin
    assert guarded.headers["Access-Control-Allow-Headers"] == "authorization"
    for path, body, key, status in [
        ("/evaluate", BODY, API, 200),
        ("/evaluate", BODY, "", 401),
        ("/evaluate", b"{", API, 400),
        ("/nowhere", b"", API, 404),
    ]:
        assert guarded.request("POST", path, body, {"Origin": origin} | bearer(key))[0] == status
        assert (guarded.headers["Access-Control-Allow-Origin"], guarded.headers["Vary"]) == (origin, "Origin")


@pytest.mark.parametrize("origin", ["http://games.example", "https://games.example.net", "http://localhost:51", "null"])
def test_any_other_page_is_refused(guarded, origin):
    for method in ("POST", "OPTIONS"):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"} | bearer(API)
        status, reply = guarded.request(method, "/evaluate", BODY, headers)
        assert status == 403 and "--cors-origin" in reply["error"]["message"]
        assert "Access-Control-Allow-Origin" not in guarded.headers


def test_its_own_page_and_the_wildcard(small):
    with Server(small) as server:
        assert server.request("POST", "/evaluate", BODY, {"Origin": f"http://127.0.0.1:{server.port}"})[0] == 200
        assert (
            server.request("POST", "/evaluate", BODY, {"Origin": "https://a.example", "Sec-Fetch-Site": "same-origin"})[
                0
            ]
            == 200
        )
        assert server.request("POST", "/evaluate", BODY, {"Origin": "https://a.example"})[0] == 403
    with Server(small, BOARDEVAL_CORS_ORIGIN="*") as server:
        assert server.request("POST", "/evaluate", BODY, {"Origin": "https://a.example"})[0] == 200
        assert server.request("POST", "/models/small/reload", headers={"Origin": "https://a.example"})[0] == 403


@pytest.mark.parametrize(
    "origin",
    ["example.com/play", "['http://a', 'http://b']", "http://*.example", "http://a:", "http://[::1", "http://"],
)
def test_an_origin_that_no_browser_sends_is_refused(small, origin):
    assert "such as https://" in harness.run("serve", small, "--port=0", f"--cors-origin={origin}").stderr


def test_listening_widely_without_a_key_gets_a_warning(key_flags, tmp_path):
    """It has no model, so it stops at once."""
    for flags, warns in [(["--host=0.0.0.0"], True), (["--host=0.0.0.0", key_flags[0]], False), ([], False)]:
        assert ("--api-key-file" in harness.run("serve", tmp_path, "--port=0", *flags).stderr) == warns


def test_json_logs_keep_a_clients_text_as_text(small):
    with Server(small, "--log-format=json", "--log-level=debug") as server:
        server.request("GET", "/%22%0A%7B%22level%22:%22error%FF")
        lines = [json.loads(line) for line in server.log().splitlines()]
    assert all(line.keys() == {"time", "level", "message"} for line in lines)
    assert lines[-1]["level"] == "debug" and '/"?{"level":"error? 404' in lines[-1]["message"]
    assert any(line["level"] == "info" and "loaded small" in line["message"] for line in lines)
    with Server(small, "--log-level=error") as server:
        assert server.evaluate(**BODY) and server.log() == ""


def test_probe(small):
    with Server(small) as server:
        assert harness.run("probe", BOARDEVAL_HOST="0.0.0.0", BOARDEVAL_PORT=str(server.port)).returncode == 0
    assert "nothing answers" in harness.run("probe", f"--port={server.port}").stderr


def test_probe_fails_while_there_is_no_model(tmp_path):
    with Server(tmp_path, "--watch") as server:
        done = harness.run("probe", f"--port={server.port}")
    assert done.returncode == 1 and "loading" in done.stderr
