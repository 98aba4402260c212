"""Publishing PyTorch modules. PyTorch's own outputs are the expected values."""

import asyncio
import collections

import boardeval
import numpy as np
import pytest
import torch
from torch import nn

PLANES = np.random.default_rng(0).random((5, 2, 6, 7))
Heads = collections.namedtuple("Heads", ["policy", "value"])


class Network(nn.Module):
    def __init__(self, wrap=tuple):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(2, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.5))
        self.policy, self.value, self.wrap = nn.Linear(336, 7), nn.Linear(336, 1), wrap

    def forward(self, planes):
        features = self.trunk(planes).view(planes.size(0), -1)
        return self.wrap([self.policy(features), self.value(features).tanh()])


def train_a_step(module):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    module.policy(module.trunk(torch.rand(8, 2, 6, 7)).flatten(1)).square().mean().backward()
    optimizer.step()


def assert_serves(client, name, version, network):
    with torch.no_grad():
        features = network.eval().trunk(torch.tensor(PLANES, dtype=torch.float32)).flatten(1)
        policies, values = network.policy(features).softmax(1), network.value(features).tanh()
    results = client.evaluate_batch(PLANES, model=name, model_version=version)
    np.testing.assert_allclose([result.policy for result in results], policies, atol=1e-5)
    np.testing.assert_allclose([result.value for result in results], values.ravel(), atol=1e-5)
    return results


@pytest.mark.parametrize("example", [torch.zeros(1, 2, 6, 7), PLANES], ids=["one tensor", "five arrays"])
def test_each_checkpoint_serves_and_training_goes_on(client, folder, example):
    network = Network()
    for _ in range(2):
        train_a_step(network.train())
        network.value.eval()
        modes = [layer.training for layer in network.modules()]
        state = {name: value.clone() for name, value in network.state_dict().items()}
        version = client.publish(network, folder / "net.onnx", example=example)
        assert [layer.training for layer in network.modules()] == modes
        assert all(torch.equal(value, state[name]) for name, value in network.state_dict().items())
        assert_serves(client, "net", version, network)


@pytest.mark.parametrize("wrap", [lambda heads: Heads(*heads), lambda heads: {"value": heads[1], "policy": heads[0]}])
def test_named_outputs_name_the_heads(client, folder, wrap):
    network = Network(wrap)
    version = client.publish(network, folder / "named.onnx", example=PLANES[:1])
    assert assert_serves(client, "named", version, network)[0].guessed is None
    assert {output["name"] for output in client.describe("named")["outputs"]} == {"policy", "value"}


@pytest.mark.parametrize("wrapper", [nn.DataParallel, torch.compile])
def test_a_wrapped_module_is_published(client, folder, wrapper):
    network = Network()
    publishing = boardeval.AsyncClient(client.url).publish(wrapper(network), folder / "w.onnx", example=PLANES[:1])
    assert_serves(client, "w", asyncio.run(publishing), network)


def test_inputs_take_the_names_of_forwards_arguments(client, folder):
    class Mixer(nn.Module):
        def __init__(self):
            super().__init__()
            self.pieces = nn.Embedding(4, 3)

        def forward(self, pieces, clock):
            return {"mixed": self.pieces(pieces).flatten(1) * clock}

    mixer, pieces, clock = Mixer(), torch.tensor([[3, 1]]), torch.tensor([[0.5]])
    client.publish(mixer, folder / "mixer.onnx", example=(pieces * 0, clock * 0))
    result = client.evaluate(inputs={"pieces": [3, 1], "clock": [0.5]}, outputs=["mixed"], model="mixer")
    np.testing.assert_allclose(result.outputs["mixed"], mixer(pieces, clock)["mixed"].detach().ravel(), atol=1e-6)


def test_mistakes_are_named_and_write_nothing(client, folder):
    network, path = Network(), folder / "never.onnx"
    with pytest.raises(TypeError, match="needs `example`"):
        client.publish(network, path)
    with pytest.raises(boardeval.Error, match="batch axis"):
        client.publish(network, path, example=PLANES[0])
    with pytest.raises(TypeError, match="is for a PyTorch module"):
        client.publish(network.state_dict(), path, example=PLANES)
    assert network.training and not path.exists()
