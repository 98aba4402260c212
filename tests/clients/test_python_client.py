"""Most tests run on both the blocking client and the asyncio one."""

import asyncio
import inspect
import multiprocessing
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import boardeval
import harness
import numpy as np
import pytest
from harness import assert_close, board
from scripted_server import ANSWER_AND_CLOSE, BUSY, CUT_SHORT, DROP, HANG, WHO

pytestmark = [pytest.mark.release_only, pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]


def test_both_clients_have_the_same_methods():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters) for name, method in found if name[0] != "_"}

    assert methods(boardeval.Client) == methods(boardeval.AsyncClient)


@pytest.mark.parametrize("packed", [True, False])
def test_results_match_onnx_runtime(connect, url, expected, packed):
    client = connect(url)
    for seed in range(3):
        result = client.evaluate(board(seed), legal=np.array([0, 1, 3]), packed=packed)
        policy, value = expected(seed, [0, 1, 3])
        assert_close(result.policy, policy)
        assert_close(result.value, value)
    assert result.policy.dtype == np.float32 and result.policy.flags.writeable
    assert (result.model, result.actions, result.wdl) == ("small", None, None)


def test_a_batch_takes_arrays_and_dicts(connect, url, expected):
    client = connect(url)
    mask = np.arange(7) % 2 == 0
    positions = [board(0), {"input": board(1).tolist(), "mask": mask}, {"input": board(2), "legal": range(5, 2, -1)}]
    results = client.evaluate_batch(positions, sparse=True)
    for seed, legal in enumerate([list(range(7)), [0, 2, 4, 6], [5, 4, 3]]):
        assert results[seed].actions.tolist() == legal
        assert_close(results[seed].priors, expected(seed, legal)[0][legal])
    stacked = client.evaluate_batch(np.stack([board(3), board(4)]))
    assert_close([result.value for result in stacked], [expected(3)[1], expected(4)[1]])
    assert client.evaluate_batch([]) == []


def test_memory_carries_over(connect, url):
    client = connect(url, model="sum")
    first = client.evaluate(inputs={"step": [1, 2]})
    second = client.evaluate([10, 20], memory=first.memory, outputs=["total"])
    assert second.outputs["total"].tolist() == [11, 22]


@pytest.mark.parametrize(
    ("model", "tensor", "kind"),
    [
        ("floats", np.array([1, 0, 0, 1, 1], bool), "bits"),
        ("floats", np.array([1, 0, 0, 1, 1], np.float64), "bits"),
        ("floats", np.array([0, 2, 255, 1, 1], np.float32), "u8"),
        ("floats", np.array([0, 0.5, 1, 1, 1], np.float32), "f32"),
        ("floats", np.array([0, 256, 1, 1, 1], ">f4"), "f32"),
        ("floats", np.array([0, -0.5, 1, 1, 1], np.float16), "f16"),
        ("floats", np.arange(10, dtype=np.int8)[::-2] - 4, "i32"),
        ("integers", np.array([2**62 + 1, -(2**40), 0, 1, 2]), "i64"),
        ("integers", np.array([2**31, 0, 0, 1, 2], np.uint32), "i64"),
        ("integers", np.array([2**24 + 1, 0, 0, 1, 2], np.float64), "i32"),
        ("floats", np.array([2.0**70, 0, 0, 1, 2]), "f32"),
        ("floats", np.array([2.0**25, 0, 0, 0.5, 2]), "f32"),
    ],
)
def test_tensors_are_packed_small_and_arrive_exact(url, scripted, model, tensor, kind):
    for result in boardeval.Client(url).evaluate_batch([tensor, tensor], model=model):
        assert result.outputs["copy"].tolist() == tensor.tolist()
    boardeval.Client(scripted.url).evaluate_batch([tensor, tensor])
    assert scripted.seen[0].body["positions"][1]["input"] == harness.packed(kind, tensor)


def test_wrong_shapes_are_refused_though_tensors_are_packed(url, scripted, expected):
    client = boardeval.Client(url)
    for _ in range(2):
        assert_close(client.evaluate(np.asfortranarray(board(0))).value, expected(0)[1])
        with pytest.raises(boardeval.ServerError, match=r"nested as 6x7x3.*3x6x7"):
            client.evaluate(board(0).transpose(1, 2, 0))
        with pytest.raises(boardeval.ServerError, match="input has 125 numbers"):
            client.evaluate(board(0).ravel()[1:])
        with pytest.raises(boardeval.ServerError, match="mask has 6 numbers"):
            client.evaluate(board(0), mask=np.ones(6, bool))
    client = boardeval.Client(scripted.url)
    client.evaluate(board(0))
    client.evaluate(board(1))
    assert [type(seen.body["input"]) for seen in scripted.seen] == [list, dict]


def test_every_field_passes_through(connect, scripted):
    fields = {
        "board": ["..", "X."],
        "to_move": "O",
        "history": [["..", ".."]],
        "fen": "8/8/8/8/8/8/8/K6k w - - 0 1",
        "moves": ["a1a2"],
        "model_version": "1",
        "top_k": 2,
        "temperature": 0,
        "symmetry": "average",
        "timeout_ms": 50,
        "packed": False,
    }
    reply = {"action_names": ["a1a2"], "wdl": [0, 1, 0], "values": [1, -1], "terminal": "draw", "value": 0, "new": 1}
    scripted.script = [(200, reply | WHO)]
    client = connect(scripted.url + "/prefix/", model="net", api_key="user\n", admin_key="admin")
    result = client.evaluate(**fields, memory=None)
    client.reload("a b")
    assert [seen[:3] for seen in scripted.seen] == [
        ("/prefix/evaluate", "Bearer user", fields | {"model": "net"}),
        ("/prefix/models/a%20b/reload", "Bearer admin", None),
    ]
    assert (result.action_names, result.terminal, result.value) == (["a1a2"], "draw", 0)
    assert (result.wdl.tolist(), result.values.tolist()) == ([0, 1, 0], [1, -1])


def test_state_gives_the_position_after_the_moves():
    with boardeval.LocalServer(binary=harness.BINARY) as server:
        state = server.client.evaluate(moves=["4"], state=True).state
    assert state == {"board": [list(".......")] * 5 + [list("...X...")], "to_move": "O"}


def test_reports(connect, url):
    client = connect(url)
    assert client.health()["status"] == harness.SERVING
    assert "echo" in [model["name"] for model in client.models()["models"]]
    assert client.describe("small")["actions"] == 7
    assert client.evaluate(**client.describe("small")["example"]).model_version == client.reload("small")
    with pytest.raises(boardeval.Error, match=r"name a model.*echo"):
        client.describe()


def test_health_is_reported_while_the_server_loads(connect, scripted):
    scripted.otherwise = (503, {"status": "loading", "backend": "cpu"})
    assert connect(scripted.url).health()["status"] == "loading"
    assert len(scripted.seen) == 1


def test_errors_carry_the_servers_message(connect, url):
    client = connect(url)
    with pytest.raises(boardeval.ServerError, match=r"positions\[1\].input .* small takes 126") as caught:
        client.evaluate_batch([board(0), np.zeros(200)])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.index) == (400, "bad_shape", 1)
    with pytest.raises(boardeval.ServerError, match=r"legel.*legal"):
        client.evaluate(board(0), legel=[1])
    with pytest.raises(boardeval.ServerError, match="NaN"):
        client.evaluate(np.full((3, 6, 7), np.nan))
    with pytest.raises(TypeError, match="input holds"):
        client.evaluate(["X..", "..."])
    with pytest.raises(ValueError, match="input cannot be made"):
        client.evaluate([[1], [1, 2]])
    with pytest.raises(TypeError, match="evaluate_batch"):
        client.evaluate(positions=[])


@pytest.mark.parametrize(
    "settings", [{"url": "localhost:8080"}, {"url": "http://h:x"}, {"timeout": 0}, {"api_key": "a\nb"}]
)
def test_bad_settings_fail_at_once(settings):
    with pytest.raises(ValueError):
        boardeval.Client(**settings)


def test_one_connection_serves_many_calls(connect, scripted):
    client = connect(scripted.url)
    for _ in range(5):
        client.evaluate([1])
    assert len({seen.port for seen in scripted.seen}) == 1


def test_an_idle_connection_that_was_closed_is_replaced(connect, scripted):
    scripted.script = [ANSWER_AND_CLOSE]
    client = connect(scripted.url)
    assert [client.evaluate([1]).value for _ in range(2)] == [0.5, 0.5]


def test_503_and_dropped_connections_are_retried(connect, scripted):
    scripted.script = [DROP, BUSY, CUT_SHORT, (503, b"<html>no replica</html>")]
    assert connect(scripted.url).evaluate([1]).value == 0.5
    assert len(scripted.seen) == 5


def test_pauses_grow_and_respect_retry_after(scripted, monkeypatch):
    pauses = []
    monkeypatch.setattr("boardeval._client.time.sleep", pauses.append)
    scripted.script = [BUSY] * 5 + [(*BUSY, {"Retry-After": "3"})]
    boardeval.Client(scripted.url, retry_seconds=600).evaluate([1])
    assert pauses == sorted(pauses) and pauses[4] >= 8 * pauses[0] > 0 and pauses[5] >= 3


def test_retries_end(connect, scripted):
    scripted.otherwise = BUSY
    with pytest.raises(boardeval.ServerError, match="the queue is full"):
        connect(scripted.url, retry_seconds=0.1).evaluate([1])
    assert len(scripted.seen) > 1
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(boardeval.TransportError, match="boardeval serve"):
            connect(f"http://127.0.0.1:{silent.getsockname()[1]}", retry_seconds=0.1).evaluate([1])


def test_other_failures_are_not_retried(connect, scripted):
    scripted.script = [(502, b"<html>Bad Gateway</html>"), HANG]
    with pytest.raises(boardeval.ServerError, match=r"Bad Gateway.*502"):
        connect(scripted.url).evaluate([1])
    with pytest.raises(boardeval.TransportError, match="did not answer"):
        connect(scripted.url, timeout=0.1).evaluate([1])
    harness.wait_until(lambda: len(scripted.seen) == 2)


def best_action(client, action):
    """Each caller must get its own answer, and not another's from a shared socket."""
    reply = client.evaluate(np.eye(7)[action], top_k=1)
    return (asyncio.run(reply) if inspect.iscoroutine(reply) else reply).actions[0]


def keep_asking(client, action):
    assert all(best_action(client, action) == action for _ in range(30))


@pytest.mark.parametrize("kind", [boardeval.Client, boardeval.AsyncClient])
def test_a_used_client_works_in_forked_children_and_pickles(url, kind):
    client = kind(url, model="echo")
    keep_asking(client, 6)
    children = [multiprocessing.get_context("fork").Process(target=keep_asking, args=(client, n)) for n in range(4)]
    for child in children:
        child.start()
    keep_asking(client, 5)
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4
    keep_asking(pickle.loads(pickle.dumps(client)), 3)


def test_a_child_leaves_its_parents_connection_alone(scripted):
    client = boardeval.Client(scripted.url)
    client.evaluate([1])
    child = multiprocessing.get_context("fork").Process(target=lambda: (client.evaluate([1]), client.close()))
    child.start()
    child.join(60)
    client.evaluate([1])
    before, forked, after = (seen.port for seen in scripted.seen)
    assert before == after != forked


def test_threads_and_tasks_share_a_client(url):
    client = boardeval.Client(url, model="echo")
    with ThreadPoolExecutor(7) as pool:
        list(pool.map(lambda action: keep_asking(client, action), range(7)))

    async def gather():
        async with boardeval.AsyncClient(url, model="echo") as client:
            return await asyncio.gather(*(client.evaluate(np.eye(7)[n % 7], top_k=1) for n in range(300)))

    assert [result.actions[0] for result in asyncio.run(gather())] == [n % 7 for n in range(300)]


def test_it_imports_only_numpy_and_leaves_no_warnings(url):
    script = f"""
import sys
before = set(sys.modules)
import asyncio, boardeval
boardeval.Client({url!r}).health()
added = {{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
print(*sorted(name for name in added if name[0] != "_"))
client = boardeval.AsyncClient({url!r})
asyncio.run(client.health())
asyncio.run(client.health())
"""
    environment = harness.environment(PYTHONPATH=str(harness.ROOT / "clients/python/src"))
    done = subprocess.run([sys.executable, "-Walways", "-c", script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr) == ("boardeval numpy\n", "")


def test_keys_open_a_real_server(connect, models, tmp_path):
    for name in ("api", "admin"):
        (tmp_path / name).write_text(f"{name}-key")
    flags = [f"--api-key-file={tmp_path / 'api'}", f"--admin-key-file={tmp_path / 'admin'}"]
    with harness.Server(models / "small.onnx", *flags) as server:
        url = f"http://127.0.0.1:{server.port}"
        client = connect(url, api_key="api-key", admin_key="admin-key")
        assert client.evaluate(board(0)).model_version == client.reload("small")
        with pytest.raises(boardeval.ServerError, match="the API key is missing"):
            connect(url).evaluate(board(0))
