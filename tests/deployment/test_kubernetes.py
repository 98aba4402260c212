"""There is no cluster, so the manifests' parts are put together here as a cluster would."""

import base64
import json
import re
import shutil
import socket
import subprocess

import harness
import pytest
import yaml
from fresh_roots import passes
from harness import Client, Server, wait_until

DOCKER = harness.ROOT / "docker"

needs_kubectl = pytest.mark.skipif(not shutil.which("kubectl"), reason="there is no kubectl")


def by_kind(text):
    return {each["kind"]: each for each in yaml.safe_load_all(text)}


def manifest(name):
    return by_kind((DOCKER / name).read_text())


@needs_kubectl
def test_the_cpu_variant_asks_for_no_gpu(tmp_path):
    text = passes("kubectl", "kustomize", DOCKER)
    (tmp_path / "cpu.yaml").write_text(text)
    assert passes("kubernetes-validate", "--strict", tmp_path / "cpu.yaml").count("INFO") == 3
    (container,) = by_kind(text)["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "boardeval:cpu" and container["resources"]["requests"]["cpu"] == "4"
    assert "nvidia" not in text


def test_the_servers_read_the_volume_that_is_filled():
    assert passes("kubernetes-validate", "--strict", DOCKER / "kubernetes-models.yaml").count("INFO") == 2
    models = manifest("kubernetes-models.yaml")
    for pod in (models["Pod"], manifest("kubernetes.yaml")["Deployment"]["spec"]["template"]):
        claim = pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]
        assert claim == models["PersistentVolumeClaim"]["metadata"]["name"]


def documented_secret():
    """What the commands of the docs make, by a kubectl that is told to call no cluster."""
    (commands,) = re.findall(r"    scrape=.*?\n\n", (harness.ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    dry = 'kubectl() { command kubectl "$@" --dry-run=client --output=json; }\n'
    secret = json.loads(passes("bash", "-ec", dry + commands))
    return secret["metadata"]["name"], {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def scraped_health(jobs, folder):
    """By job, as a real Prometheus finds it."""
    (folder / "prometheus.yml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]

    def health():
        targets = Client(port).get("/api/v1/targets")["data"]["activeTargets"]
        return {each["labels"]["job"]: each["lastError"] or each["health"] for each in targets}

    with subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.PIPE, text=True) as prometheus:
        try:
            assert any("ready to receive" in line for line in prometheus.stderr)
            wait_until(lambda: len(health()) == len(jobs) and "unknown" not in health().values())
            return health()
        finally:
            prometheus.terminate()
            prometheus.communicate()


@needs_kubectl
def test_prometheus_scrapes_a_pod_with_its_key(tmp_path):
    pod = manifest("kubernetes.yaml")["Deployment"]["spec"]["template"]
    monitor = manifest("kubernetes-metrics.yaml")["PodMonitor"]["spec"]
    (container,), (endpoint,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    credentials = endpoint["authorization"]["credentials"]
    secret_name, secret = documented_secret()
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert endpoint["port"] == container["ports"][0]["name"]
    assert credentials["name"] == secret_name == pod["spec"]["volumes"][1]["secret"]["secretName"]

    (tmp_path / "keys").mkdir()
    for name, content in secret.items():
        (tmp_path / "keys" / name).write_text(content)
    shutil.copytree(harness.ROOT / "model/load/builtin", tmp_path / "models")
    arguments = [re.sub(r"/(models|keys)", rf"{tmp_path}/\1", argument) for argument in container["args"][1:]]

    with Server(*arguments) as server:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            server.get(container[probe]["httpGet"]["path"])
        job = {"metrics_path": endpoint["path"], "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
        authorization = endpoint["authorization"] | {"credentials": secret[credentials["key"]]}
        jobs = [job | {"job_name": "keyed", "authorization": authorization}, job | {"job_name": "keyless"}]
        health = scraped_health(jobs, tmp_path)
    assert health["keyed"] == "up" and "401" in health["keyless"]
