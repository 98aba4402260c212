"""ONNX's own node tests, for every operator that docs/models.md lists."""

import collections
import json
import re
import warnings

import harness
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

DOCS = (harness.ROOT / "docs/models.md").read_text()
LISTED = set(
    re.findall(r"`(\w+)`", "".join(re.findall(r"^\| .*", DOCS.split("## Operators")[1].split("\n## ")[0], re.M)))
)
# This test counts the overhang of ceil_mode as padding. ONNX Runtime does not, and we follow it.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
STAND_IN = 1e30  # for infinity, which a reply cannot hold; NaN becomes half of it


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def is_float(array):
    return "float" in array.dtype.name


def make_finite(model, name):
    """Appends an output that is `name` with stand-ins, using only operators of opset 7."""
    for suffix, number in (("high", STAND_IN), ("low", -STAND_IN), ("nan", STAND_IN / 2)):
        model.graph.initializer.append(numpy_helper.from_array(np.float32(number), f"{name}_{suffix}"))
    model.graph.node.extend(
        [
            helper.make_node("IsNaN", [name], [f"{name}_is_nan"]),
            helper.make_node("Min", [name, f"{name}_high"], [f"{name}_below"]),
            helper.make_node("Max", [f"{name}_below", f"{name}_low"], [f"{name}_within"]),
            helper.make_node("Where", [f"{name}_is_nan", f"{name}_nan", f"{name}_within"], [f"{name}_finite"]),
        ]
    )
    model.graph.output.append(onnx.ValueInfoProto(name=f"{name}_finite"))
    return f"{name}_finite"


def outcome(case, path):
    """ "passed", or the kind of refusal. An input that fixes a shape, or is not finite, becomes a constant."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs, outputs = case.data_sets[0]
    if any(not port.type.HasField("tensor_type") for port in [*model.graph.input, *model.graph.output]):
        return "element type"
    feed = {port.name: as_array(value) for port, value in zip(model.graph.input, inputs, strict=True)}
    model.opset_import[0].version = max(model.opset_import[0].version, 7)  # Not is tested at opset 1
    if case.name == DISPUTED:
        model.ir_version = 10
        onnx.save(model, path)
        outputs = [harness.Peer(path)(feed)["y"].reshape(outputs[0].shape)]
    expected = {}
    for port, value in zip(list(model.graph.output), map(as_array, outputs), strict=True):
        finite = not is_float(value) or np.isfinite(value.astype(float)).all()
        expected[port.name if finite else make_finite(model, port.name)] = value

    def make_constant(name):
        model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))

    for name, value in list(feed.items()):
        if is_float(value) and not np.isfinite(value.astype(float)).all():
            make_constant(name)
    while True:
        onnx.save(model, path)
        done = harness.run("inspect", path, "--backend", "reference", "--json")
        if done.returncode == 0:
            break
        needed = [name for name in feed if f'"{name}" depends on the position' in done.stderr]
        if "not finite" in done.stderr or ("depends on the position" in done.stderr and not needed):
            needed = list(feed)  # the whole test then folds at load
        if not needed:
            kinds = [kind for kind in ("element type", "training mode") if kind in done.stderr]
            assert kinds, done.stderr
            return kinds[0]
        for name in needed:
            make_constant(name)

    position = {
        "inputs": {name: (value.astype(float) if is_float(value) else value).ravel() for name, value in feed.items()}
    }
    for backend in ("cpu", "reference", *["cuda"] * harness.has_stand_in()):
        reply = harness.evaluate(
            path, {"positions": [position] * 2, "outputs": list(expected)}, "--backend", backend, "--cache-mb=0"
        )
        assert reply.get("backend") == backend, reply
        for result in reply["results"]:
            for name, value in expected.items():
                compare(result["outputs"][name], value, case)
    shapes = {output["name"]: output["shape"] for output in json.loads(done.stdout)["outputs"]}
    assert all(shapes[name] == list(value.shape) for name, value in expected.items()), shapes
    return "disputed" if case.name == DISPUTED else "passed"


def compare(got, expected, case):
    if not is_float(expected):
        assert got == expected.ravel().tolist()
        return
    # Narrow floats are computed in FP32, so they differ from the test by the test's own rounding.
    rounding = {"float16": 4e-3, "bfloat16": 3e-2}.get(expected.dtype.name, 0)
    wanted = np.nan_to_num(expected.astype(float).ravel(), nan=STAND_IN / 2, posinf=STAND_IN, neginf=-STAND_IN)
    np.testing.assert_allclose(got, wanted, rtol=max(case.rtol, rounding), atol=max(case.atol, 1e-6, rounding))


@pytest.mark.slow
def test_node_tests(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    path = harness.write_manifest(tmp_path / "net.onnx", batch_axis=False, policy=False, value=False, memory=False)
    outcomes, failures = collections.Counter(), []
    for case in cases:
        operators = {node.op_type for node in case.model.graph.node}
        # The tests that sample compare with one generator's own numbers.
        if operators <= LISTED and not any(name.startswith("Random") for name in operators):
            try:
                outcomes[outcome(case, path)] += 1
            except AssertionError as failure:
                failures.append(f"{case.name}: {' '.join(str(failure).split())[:300]}")
    assert not failures, "\n".join(failures)
    stated = re.search(
        r"([\d,]+) pass, (\d+) are refused for an element type, and (\d+) for training mode", " ".join(DOCS.split())
    )
    assert [int(count.replace(",", "")) for count in stated.groups()] == [
        outcomes[kind] for kind in ("passed", "element type", "training mode")
    ]


def test_the_docs_list_exactly_the_operators_in_the_tables():
    source = "".join(path.read_text() for path in (harness.ROOT / "model/import/onnx").glob("ops_*.c"))
    assert set(re.findall(r'\{"(\w+)", \d+, \w+, lower_', source)) == LISTED
