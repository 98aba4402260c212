"""/metrics, and that /openapi.json lists the routes."""

import re

import harness
import jsonschema
from harness import Server, board, wait_until


def test_counts_follow_requests_and_outlive_reloads(small, tmp_path):
    name = 'we"ird\\name'
    (tmp_path / f"{name}.onnx").write_bytes(small.read_bytes())
    label = 'model="we\\"ird\\\\name"'
    with Server(tmp_path, "--max-batch=4", "--watch") as server:
        server.evaluate(positions=[{"input": board(seed)} for seed in range(6)])
        server.evaluate(input=board(0))
        server.request("POST", "/evaluate", {"input": [1]})
        server.request("POST", "/evaluate", {"model": "made-up"})
        assert server.request("POST", "/models/we%22ird%5Cname/reload")[0] == 200
        (tmp_path / f"{name}.onnx").write_bytes(b"broken")
        wait_until(lambda: server.metrics()[f"model_load_failures_total{{{label}}}"] == 1)
        metrics = server.metrics()
        expected = {
            f'requests_total{{{label},status="200"}}': 2,
            f'requests_total{{{label},status="400"}}': 1,
            'requests_total{model="",status="404"}': 1,
            f"request_duration_seconds_count{{{label}}}": 2,
            f'queue_duration_seconds_bucket{{{label},le="+Inf"}}': 6,
            f'batch_size_bucket{{{label},le="2"}}': 1,
            f"batch_size_sum{{{label}}}": 6,
            f"cache_hits_total{{{label}}}": 1,
            f"model_loads_total{{{label}}}": 2,
        }
        assert {key: metrics.get(key) for key in expected} == expected
        assert not any("made-up" in key for key in metrics)
        docs = (harness.ROOT / "docs/deployment.md").read_text()
        assert [key for key in metrics if f"`{re.sub(r'(_bucket|_sum|_count)?({.*)?$', '', key)}`" not in docs] == []
        (tmp_path / f"{name}.onnx").unlink()
        wait_until(lambda: not any("ird" in key for key in server.metrics()))


def test_the_gpus_memory_and_fallbacks(gpu, small):
    with gpu.serve(small) as server:
        names = ['device_memory_bytes{model="small"}', 'fallbacks_total{model="small"}', "degraded"]
        held = server.get("/health")["device"]["allocated_bytes"]
        assert [server.metrics()[name] for name in names] == [held, 0, 0]
        gpu.set(fail="cuGraphLaunch")
        server.evaluate(input=board(0))
        assert [server.metrics()[name] for name in names] == [0, 1, 1]


def test_openapi_has_every_route_and_field():
    with Server() as server:
        document = server.get("/openapi.json")
        example = server.get("/models/connect4")["example"] | {"state": True, "top_k": 2}
        for schema, value in [
            ("Request", example),
            ("Reply", server.evaluate(**example)),
            ("Health", server.get("/health")),
        ]:
            jsonschema.validate(value, document | {"$ref": f"#/components/schemas/{schema}"})
        complaint = server.request("POST", "/evaluate", {"zzzzzzzzzzzz": 1})[1]["error"]["message"]
    fields = document["components"]["schemas"]["Request"]["properties"]
    assert set(re.findall(r"\w+", complaint.rpartition(":")[2].rpartition("one of")[2])) == fields.keys(), complaint
    table = re.findall(r'\{"(\w+)", "(/\S*)", (?!.*get_page)', (harness.ROOT / "server/routes/routes.c").read_text())
    listed = {
        (method.upper(), path.format(name="NAME", version="VERSION"))
        for path, item in document["paths"].items()
        for method in item
        if method != "parameters"
    }
    assert set(table) == listed
