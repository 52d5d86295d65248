"""The deployment files, each through its tool's own validator. Nothing here starts a service."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"
DOCKERFILE = INFRA / "Dockerfile"
COMPOSE = INFRA / "compose.yaml"
LAUNCHER = INFRA / "ray-cluster.yaml"
MANIFESTS = sorted((INFRA / "kuberay").glob("*.yaml"))
KUBERNETES = "1.33"
SECRETS = {
    name: f"value-of-{name}"
    for name in (
        "MLFLOW_PASSWORD",
        "MLFLOW_SECRET_KEY",
        "POSTGRES_PASSWORD",
        "RAY_AUTH_TOKEN",
        "S3_ACCESS_KEY",
        "S3_SECRET_KEY",
    )
}


def program(name):
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=folders) or pytest.skip(f"{name} is not installed")


def project():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


# The image


def instructions(keyword):
    return re.findall(rf"^{keyword} (.*)", DOCKERFILE.read_text().replace("\\\n", ""), re.M)


def test_hadolint_accepts_the_dockerfile():
    result = subprocess.run([program("hadolint"), DOCKERFILE], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_build_context_holds_what_the_image_copies_and_no_more():
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.M)
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    assert rules[0] == "*"
    assert copied == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((ROOT / source).exists() for source in copied)


def test_the_image_installs_this_checkout_under_its_constraints():
    installs = re.findall(r"pip install ([^&\n]*)", "\n".join(instructions("RUN")))
    assert [line.split()[-1] for line in installs] == ["torch", '".[${EXTRAS}]"']
    assert all("-c constraints.txt" in line for line in installs)


def test_the_images_extras_exist():
    arguments = dict(line.split("=") for line in instructions("ARG"))
    assert set(arguments["EXTRAS"].split(",")) <= set(project()["optional-dependencies"])


# Compose


def compose_config(variables):
    command = [program("docker-compose"), "--project-directory", INFRA, "--env-file", os.devnull]
    command += ["--file", COMPOSE, "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def option(service, name):
    return next(word.split("=", 1)[1] for word in service["command"] if word.startswith(f"{name}="))


@pytest.mark.parametrize("name", SECRETS)
@pytest.mark.parametrize("empty", [False, True], ids=["unset", "empty"])
def test_compose_refuses_to_start_without_a_secret(name, empty):
    others = {key: value for key, value in SECRETS.items() if key != name}
    result = compose_config(others | ({name: ""} if empty else {}))
    assert result.returncode != 0
    assert f"required variable {name}" in result.stderr


def test_compose_publishes_three_ports_on_loopback(services):
    published = {
        (name, port["host_ip"], port["published"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {
        ("head", "127.0.0.1", "8265"),
        ("mlflow", "127.0.0.1", "5000"),
        ("s3", "127.0.0.1", "8333"),
    }
    assert not any("network_mode" in service for service in services.values())


def test_every_lasting_compose_service_has_a_health_check(services):
    assert [name for name, each in services.items() if "healthcheck" not in each] == ["buckets"]


@pytest.mark.parametrize("name", ["head", "worker", "gpu-worker"])
def test_compose_nodes_hold_the_servers_credentials(services, name):
    node = services[name]["environment"]
    admin_password = services["mlflow"]["environment"]["MLFLOW_AUTH_ADMIN_PASSWORD"]
    assert (node["RAY_AUTH_MODE"], node["RAY_AUTH_TOKEN"]) == ("token", SECRETS["RAY_AUTH_TOKEN"])
    assert node["MLFLOW_TRACKING_PASSWORD"] == admin_password
    assert services["s3"]["environment"].items() <= node.items()


@pytest.mark.parametrize("name", ["head", "worker", "gpu-worker"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
def test_rays_command_line_reads_compose_nodes(services, name):
    from ray.scripts.scripts import start

    options = start.make_context("start", services[name]["command"][2:]).params
    assert options["block"]
    assert (options["num_cpus"] == 0) == (name == "head")
    assert options["object_store_memory"] < int(services[name]["shm_size"])


def test_mlflow_allows_the_hosts_that_its_clients_name(services):
    from mlflow.server.security_utils import is_allowed_host_header

    allowed = option(services["mlflow"], "--allowed-hosts").split(",")
    inside = urlsplit(services["head"]["environment"]["MLFLOW_TRACKING_URI"]).netloc
    for host in (inside, "127.0.0.1:5000", "localhost:5000"):
        assert is_allowed_host_header(allowed, host)
    assert not is_allowed_host_header(allowed, "example.com:5000")


# KubeRay. The validator has no schema for KubeRay's kinds, so their parts are checked one by one.


def objects(kind):
    found = [each for path in MANIFESTS for each in yaml.safe_load_all(path.read_text())]
    assert {each["kind"] for each in found} == {"ConfigMap", "RayCluster", "RayJob"}
    return [each for each in found if each["kind"] == kind]


@pytest.fixture(params=["RayCluster", "RayJob"])
def cluster(request):
    [resource] = objects(request.param)
    return resource["spec"].get("rayClusterSpec", resource["spec"])


def templates(cluster):
    return [group["template"] for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]]


def autoscaled_groups(cluster):
    from ray.autoscaler._private.kuberay import autoscaling_config

    resource = {"metadata": {"name": "seqmill", "namespace": "default"}, "spec": cluster}
    config = autoscaling_config._derive_autoscaling_config_from_ray_cr(resource)
    return config["available_node_types"]


def test_kubernetes_accepts_the_pod_templates(cluster):
    for template in templates(cluster):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}} | template
        kubernetes_validate.validate(pod, KUBERNETES, strict=True)


def test_kubernetes_accepts_the_config_maps():
    for each in objects("ConfigMap"):
        kubernetes_validate.validate(each, KUBERNETES, strict=True)


def test_rays_autoscaler_reads_an_idle_head_and_groups_that_start_from_zero(cluster):
    groups = autoscaled_groups(cluster)
    assert cluster["enableInTreeAutoscaling"]
    assert cluster["autoscalerOptions"]["version"] == "v2"
    assert groups.pop("headgroup")["resources"]["CPU"] == 0
    gpus = {name: group["resources"].get("GPU", 0) for name, group in groups.items()}
    assert gpus == {"cpu": 0, "gpu": 1}
    assert all(group["min_workers"] == 0 < group["max_workers"] for group in groups.values())


def test_kuberay_asks_for_a_token_and_exposes_nothing(cluster):
    head = cluster["headGroupSpec"]
    pods = [template["spec"] for template in templates(cluster)]
    ports = [port for pod in pods for each in pod["containers"] for port in each.get("ports", [])]
    assert cluster["authOptions"]["mode"] == "token"
    assert head["serviceType"] == "ClusterIP"
    assert not {"enableIngress", "headService"} & set(head)
    assert [port["containerPort"] for port in ports] == [6379, 8265]
    assert not any("hostPort" in port for port in ports)
    assert not any(pod.get("hostNetwork") for pod in pods)


def test_pods_refer_to_volumes_and_settings_that_exist(cluster):
    config_maps = {each["metadata"]["name"] for each in objects("ConfigMap")}
    for template in templates(cluster):
        [container] = template["spec"]["containers"]
        volumes = {volume["name"] for volume in template["spec"]["volumes"]}
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes
        assert container["envFrom"][0]["configMapRef"]["name"] in config_maps


def test_the_rayjob_adds_only_its_job_file_to_the_raycluster(tmp_path):
    from seqmill.config.job_file import load_job

    [job], [standing] = objects("RayJob"), objects("RayCluster")
    cluster = job["spec"]["rayClusterSpec"]
    head = templates(cluster)[0]["spec"]
    mount, volume = head["containers"][0]["volumeMounts"].pop(), head["volumes"].pop()
    assert cluster == standing["spec"]

    files = {each["metadata"]["name"]: each["data"] for each in objects("ConfigMap")}
    [(name, text)] = files[volume["configMap"]["name"]].items()
    assert job["spec"]["entrypoint"] == f"seqmill run {mount['mountPath']}/{name}"
    (tmp_path / name).write_text(text)
    load_job(tmp_path / name)


def test_ray_is_the_installed_minor_version(cluster):
    [ray] = [each for each in map(Requirement, project()["dependencies"]) if each.name == "ray"]
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    assert cluster["rayVersion"] in ray.specifier


# The cluster launcher


def test_ec2_accepts_the_launchers_instances(launcher):
    """Ray's schema leaves `node_config` open, and hands it to EC2's RunInstances."""
    from botocore.session import Session
    from botocore.validate import ParamValidator

    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in launcher["available_node_types"].values():
        request = node["node_config"] | {"MinCount": 1, "MaxCount": 1}
        report = ParamValidator().validate(request, shape)
        assert not report.has_errors(), report.generate_report()
        assert request["InstanceType"] in shape.members["InstanceType"].enum


@pytest.fixture(scope="module")
def launcher():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load(LAUNCHER.read_text()))
    validate_config(config)
    return config


def test_the_launcher_scales_from_an_idle_head_and_installs_nothing(launcher):
    nodes = launcher["available_node_types"]
    assert nodes[launcher["head_node_type"]]["resources"] == {"CPU": 0}
    assert all(nodes[g]["min_workers"] == 0 < nodes[g]["max_workers"] for g in ("cpu", "gpu"))
    assert launcher["head_setup_commands"] == launcher["worker_setup_commands"] == []


def test_the_launcher_uses_roles_and_a_token_and_opens_only_ssh(launcher):
    assert launcher["auth_mode"] == "token"
    assert not {"security_group", "aws_credentials"} & set(launcher["provider"])
    assert "--dashboard-host=127.0.0.1" in launcher["head_start_ray_commands"][-1]
    for node in launcher["available_node_types"].values():
        assert "IamInstanceProfile" in node["node_config"]
        assert not {"SecurityGroupIds", "NetworkInterfaces"} & set(node["node_config"])


# Every file

SECRET_NAME = r"(?:password|token|secret|_key|_key_id)"
LITERAL_SECRET = re.compile(
    # Anything but a required variable, an alias of one, or Kubernetes' `false`.
    rf"{SECRET_NAME} *[:=] *(?!&\S+ \$\{{\w+:\?|\$\{{\w+:\?|\*|false\b)[^\s?]"
    rf"|{SECRET_NAME},?\s+value:"
    r"|://[^/\s:@]+:[^/\s@]+@",
    re.I,
)


@pytest.mark.parametrize("path", [DOCKERFILE, COMPOSE, LAUNCHER, *MANIFESTS], ids=lambda p: p.name)
def test_no_file_holds_a_secret(path):
    assert LITERAL_SECRET.findall(path.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "POSTGRES_PASSWORD: letmein",
        "PGPASSWORD: &password letmein",
        "RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-letmein}",
        "ENV AWS_SECRET_ACCESS_KEY=letmein",
        "- name: RAY_AUTH_TOKEN\n  value: letmein",
        "--backend-store-uri=postgresql://mlflow:letmein@postgres/mlflow",
    ],
)
def test_a_literal_secret_is_noticed(text):
    assert LITERAL_SECRET.search(text)
