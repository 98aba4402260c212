"""The parts of bench/ that decide whether a comparison is fair. They need none of its peers but ONNX Runtime."""

import sys
import time
from pathlib import Path

import compare
import harness
import numpy as np
import onnx
import onnxruntime
import programs
import pytest
import servers
from child import Child
from in_process import Outcome
from networks import Network
from peer_model import write_for_peers
from report import replace_section
from wrk import run_wrk

pytestmark = pytest.mark.release_only


def test_a_section_is_replaced_and_the_prose_stays():
    page = "A\n<!-- bench/run: one -->\nold\n<!-- end -->\nB\n<!-- bench/run: two -->\nkept\n<!-- end -->\n"
    assert replace_section(page, "one", r"new \1") == page.replace("\nold\n", "\n\nnew \\1\n\n")
    with pytest.raises(RuntimeError, match="no place for one"):
        replace_section(page.replace("<!-- end -->", "", 1), "one", "new")


def test_the_document_has_a_place_for_each_section():
    for name in compare.SECTIONS:
        assert "a new table" in replace_section(compare.DOCUMENT.read_text(), name, "a new table")


def test_the_peer_is_the_faster_runtime():
    assert str(Outcome(1200, {"ORT": 3.5, "OV": 2.5}, {}, has_fixed_batch=False)) == "2.50 OV (1,200)"


@pytest.mark.parametrize(("declared", "positions"), [("batch", 8), (1, 1)])
def test_peers_compute_only_the_heads(tmp_path, declared, positions):
    net = Network()
    cells = net.input("cells", [declared, 9])
    net.output("policy", net.linear(cells, 9, 9))
    net.output("ownership", net.apply("Sigmoid", net.linear(cells, 9, 20)))
    net.output("value", net.apply("Tanh", net.linear(cells, 9, 1)))
    source, cut = net.save(tmp_path / "net.onnx"), tmp_path / "cut.onnx"

    assert write_for_peers(source, harness.inspect(source), 8, cut) == positions
    assert "Sigmoid" not in [node.op_type for node in onnx.load(cut).graph.node]
    (numbers,) = np.load(tmp_path / "cut.npz").values()
    assert numbers.shape == (positions, 9)
    expected = onnxruntime.InferenceSession(source).run(["policy", "value"], {"cells": numbers})
    for got, wanted in zip(onnxruntime.InferenceSession(cut).run(None, {"cells": numbers}), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_a_peer_is_stopped_after_its_turn():
    with Child(sys.executable, "-c", "print(input(), flush=True)\nwhile True: pass") as child:
        child.pause()
        with child.turn():
            assert child.ask("hello") == "hello"
        deadline = time.monotonic() + 10
        while "(stopped)" not in Path(f"/proc/{child.process.pid}/status").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_the_bare_server_mirrors_ours_and_refusals_are_not_counted(small):
    with servers.boardeval(small, {"input": [0] * 126}, threads=2) as ours, servers.bare(ours) as bare:
        assert b'"policy"' in bare.reply
        assert bare.reply == ours.reply
        assert bare.http_threads() == ours.http_threads() > 0
        with ours.child.turn(), pytest.raises(RuntimeError, match="failed"):
            run_wrk(ours.request._replace(body=b"{}"), connections=1, seconds=1)


@pytest.mark.parametrize("codec", ["boardeval", "jansson"])
def test_both_json_paths_keep_every_number(codec):
    """The program fails if one changed."""
    assert all(float(seconds) > 0 for seconds in programs.output_of("json_speed", codec, "floats", 0).split())
