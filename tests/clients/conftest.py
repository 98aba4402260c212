import asyncio

import boardeval
import harness
import pytest
from sample_networks import write_sample_networks
from scripted_server import ScriptedServer


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return write_sample_networks(tmp_path_factory.mktemp("clients"))


@pytest.fixture(scope="session")
def url(models):
    with harness.Server(models, "--default-model", "small") as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture(scope="session")
def expected(models):
    """ONNX Runtime's policy and value for `harness.board(seed)`."""
    peer = harness.Peer(models / "small.onnx")

    def answer(seed, legal=None):
        outputs = peer({"planes": harness.board(seed)[None]})
        return harness.masked_softmax(outputs["policy"], legal), outputs["value"]

    return answer


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


class Awaiting:
    """An AsyncClient that is called as a Client is."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        return lambda *arguments, **keywords: self.runner.run(getattr(self.client, name)(*arguments, **keywords))


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    with asyncio.Runner() as runner:

        def make_async(*arguments, **keywords):
            return Awaiting(boardeval.AsyncClient(*arguments, **keywords), runner)

        yield boardeval.Client if request.param == "blocking" else make_async
