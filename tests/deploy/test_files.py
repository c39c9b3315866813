"""The deployment files, checked by their own validators."""

import subprocess

import yaml

from tests.deploy.compose import DEPLOY, read_services
from tests.flows.prefect_server import BIN


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_dockerfile_is_clean_and_ends_as_a_user():
    check(BIN / "hadolint", "--failure-threshold", "style", DEPLOY / "Dockerfile")
    users = [line for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line.startswith("USER")]
    assert users[-1] == "USER 10001"


def test_compose_publishes_only_what_has_a_password_and_only_on_loopback():
    published = {
        (name, port["host_ip"])
        for name, service in read_services().items()
        for port in service.get("ports", [])
    }
    assert published == {("prefect-server", "127.0.0.1"), ("s3", "127.0.0.1")}


def test_kubernetes_manifests(tmp_path):
    documents = [
        each for path in DEPLOY.glob("kubernetes/*.yaml") for each in yaml.safe_load_all(path.read_text())
    ]
    # The validator has no schema for a DaskCluster, but its parts are standard kinds.
    (cluster,) = [document for document in documents if document["kind"] == "DaskCluster"]
    documents.remove(cluster)
    scheduler, worker = cluster["spec"]["scheduler"], cluster["spec"]["worker"]
    for kind, spec in ("Pod", scheduler["spec"]), ("Pod", worker["spec"]), ("Service", scheduler["service"]):
        documents.append({"apiVersion": "v1", "kind": kind, "metadata": {"name": "part"}, "spec": spec})
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(documents))
    assert check(BIN / "kubernetes-validate", "--strict", tmp_path / "all.yaml").count(" passed ") == len(
        documents
    )
