"""What can be checked of deploy/ with no container engine and no cluster. `make check-deploy` runs it."""

import json
import re
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from freshrec.settings import Settings
from freshrec_workers.monitoring.problems import CODES
from tests.deploy.tools import conda_tool, prometheus_tool, run

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def as_settings(variables):
    return Settings(**{name.removeprefix("FRESHREC_").lower(): value for name, value in variables.items()})


def test_compose_accepts_its_file_and_publishes_on_loopback_alone():
    config = run(conda_tool("docker-compose"), "--profile", "monitoring", "config", "--format=json", cwd=ROOT)
    services = json.loads(config)["services"]

    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(Path(v["source"]).exists() for v in service.get("volumes", []) if v["type"] == "bind")
    assert as_settings(services["worker"]["environment"]).kafka == "kafka:19092"


def test_the_manifests_fit_the_schemas_of_kubernetes():
    manifests = list(yaml.safe_load_all(run(conda_tool("kustomize"), "build", DEPLOY / "kubernetes")))

    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    [config], [service], deployments, (budget, _) = (
        [manifest for manifest in manifests if manifest["kind"] == kind]
        for kind in ("ConfigMap", "Service", "Deployment", "PodDisruptionBudget")
    )
    assert as_settings(config["data"]).api == f"http://{service['metadata']['name']}"
    assert service["spec"]["selector"] in [each["spec"]["selector"]["matchLabels"] for each in deployments]
    assert as_settings(config["data"]).log_format == "json"
    for deployment in deployments:
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        assert container["image"].endswith(f":{version('freshrec')}")

    budget["spec"]["misspelt"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(budget, "1.33", strict=True)


def test_promtool_accepts_the_configuration_and_the_alerts_fire_when_they_should():
    promtool = prometheus_tool("promtool")

    run(promtool, "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    run(promtool, "test", "rules", Path(__file__).with_name("alerts.yml"))


def test_each_problem_has_one_alert_and_each_alert_a_test():
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()

    assert sorted("|".join(re.findall(r'code=~"(.*?)"', rules)).split("|")) == sorted(CODES)
    tested = re.findall(r"- alertname: (\w+)", Path(__file__).with_name("alerts.yml").read_text())
    assert sorted(re.findall(r"- alert: (\w+)", rules)) == sorted(tested)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("role", ["worker", "server"])
def test_systemd_accepts_the_unit(tmp_path, role):
    unit = (DEPLOY / f"systemd/freshrec-{role}@.service").read_text()
    (tmp_path / "freshrec@9464.service").write_text(unit.replace("/opt/freshrec", sys.prefix))

    assert run("sh", "-c", "systemd-analyze verify ./freshrec@9464.service 2>&1", cwd=tmp_path) == ""


def test_the_keys_of_composes_server_are_made_once(tmp_path):
    (tmp_path / "freshrec").write_text('#!/bin/sh\necho "$1 $FRESHREC_API_KEY $FRESHREC_ADMIN_KEY"\n')
    (tmp_path / "freshrec").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{Path(sys.executable).parent}:/usr/bin:/bin"}

    first, second = (run(DEPLOY / "serve-with-keys.sh", tmp_path, env=env).split() for _ in range(2))

    assert first == second and first[0] == "serve" and len(set(first)) == 3
    assert first[1] == (tmp_path / "api_key").read_text().strip()
    assert not (tmp_path / "admin_key").stat().st_mode & 0o77
