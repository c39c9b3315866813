"""The compose stack as plain processes: each service's own command and environment, moved to loopback."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pyarrow.parquet
import pytest

from gabormark.data import storage
from tests import servers
from tests.deploy.compose import DEPLOY, read_services
from tests.flows.prefect_server import Api, environment, run, service


def on_loopback(services, ports, volumes):
    text = json.dumps(services).replace("0.0.0.0", "127.0.0.1").replace("/etc/gabormark", str(DEPLOY))
    text = re.sub(rf"(?<=[/@])({'|'.join(services)})(?=:\d)", "127.0.0.1", text)
    text = re.sub(rf'(?<=[:="])({"|".join(ports)})\b', lambda port: str(ports[port[0]]), text)
    for name, settings in services.items():
        for volume in settings.get("volumes", []):
            if volume["type"] == "volume":
                (volumes / name).mkdir(parents=True)
                text = re.sub(rf'(?<=["=]){volume["target"]}(?=")', str(volumes / name), text)
    return json.loads(text)


@contextmanager
def postgres(settings, port, log):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("Debian's postgresql is not installed; .ci/run installs it.")
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(settings["POSTGRES_PASSWORD"])
        options = {"user": user, "cwd": folder}
        create = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            settings["POSTGRES_USER"],
            "--no-sync",
            "-E",
            "UTF8",
        ]
        subprocess.run([*create, "--auth=scram-sha-256", "--pwfile=password"], check=True, **options)
        start = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", folder]
        database = f"CREATE DATABASE {settings['POSTGRES_USER']}"  # as the image does
        subprocess.run(
            [start[0], "--single", "-D", "data", "postgres"], input=database.encode(), check=True, **options
        )
        with service(start, log, **options) as process:
            yield
            process.send_signal(signal.SIGQUIT)  # so that it frees its shared memory
            process.wait(30)


@pytest.fixture
def stack(tmp_path, monkeypatch):
    if not (weed := servers.find_tool("weed")):
        pytest.skip("SeaweedFS (`weed`) is not installed; .ci/run installs it.")
    ports = {port: servers.free_port() for port in ("5432", "4200", "8786", "8333")}
    services = on_loopback(read_services(), ports, tmp_path / "volumes")
    # Containers have addresses of their own; these processes must share one.
    services["s3"]["command"] = [weed, *services["s3"]["command"], f"-s3.port.grpc={servers.free_port()}"]
    for part in "master", "volume", "filer":
        services["s3"]["command"] += [f"-{part}.port{kind}={servers.free_port()}" for kind in ("", ".grpc")]
    services["dask-worker"]["command"] += ["--host", "127.0.0.1"]

    def options(name):
        (tmp_path / name).mkdir(exist_ok=True)
        inherited = {key: value for key, value in environment(tmp_path / name).items() if key[:4] != "AWS_"}
        own = {"AWS_EC2_METADATA_DISABLED": "true", **services[name].get("environment", {})}
        return {"env": inherited | own, "cwd": tmp_path / name}

    with ExitStack() as running:

        def start(name):
            command, log = services[name]["command"], tmp_path / f"{name}.log"
            return running.enter_context(service(command, log, **options(name)))

        running.enter_context(
            postgres(services["postgres"]["environment"], ports["5432"], tmp_path / "postgres.log")
        )
        server = start("prefect-server")
        for name in "s3", "dask-scheduler", "dask-worker":
            start(name)
        client = services["prefect-worker"]["environment"]
        api = Api(client["PREFECT_API_URL"], tuple(client["PREFECT_API_AUTH_STRING"].split(":")))
        api.wait_until_up()
        assert (
            run(services["prefect-server"]["healthcheck"]["test"][1:], **options("publish")).returncode == 0
        )
        published = run(services["publish"]["command"], **options("publish"))
        assert published.returncode == 0, published.stderr
        # The jobs are triggered by the test alone, whatever the time of day.
        for deployment in api.deployments().values():
            api.post(f"deployments/{deployment['id']}/pause_deployment")
        # The server is replaced while a job holds its place, and only its volumes are kept. The job must be
        # able to give the place back, or every later run would be cancelled.
        limit = api.deployments()["score-cameras"]["global_concurrency_limit"]["name"]
        held = api.post("v2/concurrency_limits/increment-with-lease", {"slots": 1, "names": [limit]})
        server.kill()
        server.wait()
        shutil.rmtree(tmp_path / "prefect-server")
        start("prefect-server")
        api.wait_until_up()
        api.post("v2/concurrency_limits/decrement-with-lease", {"lease_id": held["lease_id"]})
        start("prefect-worker")
        servers.wait_until(lambda: servers.is_listening(ports["8333"]), "SeaweedFS")
        for key in client:
            if key.startswith("AWS_"):
                monkeypatch.setenv(key, client[key])
        yield api


def test_stack_trains_and_scores_on_s3_after_a_restart(stack, few_labels, quick_settings, tmp_path):
    assert httpx.post(f"{stack.url}/deployments/filter", trust_env=False).status_code == 401
    assert httpx.get(os.environ["AWS_ENDPOINT_URL"] + "/gabormark/x", trust_env=False).status_code == 403
    images = sorted(few_labels.parent.glob("train/*.jpg"))
    for image in images:
        storage.write_bytes(
            f"s3://gabormark/labels/{image.relative_to(few_labels.parent)}", image.read_bytes()
        )
    for name in "train", "test":
        storage.write_bytes(f"s3://gabormark/labels/{name}.csv", few_labels.read_bytes())
    storage.write_bytes("s3://gabormark/quick.yaml", quick_settings.read_bytes())
    for day in datetime.now(UTC), datetime(2020, 1, 1):
        storage.write_bytes(f"s3://gabormark/cameras/gate/{day:%Y-%m-%d/%H%M%S}.jpg", images[0].read_bytes())

    for job, parameters in (
        ("retrain-plates", {"settings": "s3://gabormark/quick.yaml"}),
        ("score-cameras", {}),
    ):
        stack.trigger(job, **parameters)
        assert stack.wait_for_ends(job) == {"COMPLETED"}, (tmp_path / "prefect-worker.log").read_text()

    folder = "s3://gabormark/results/frames"
    parts = (storage.read_bytes(f"{folder}/{file.name}") for file in storage.list_files(folder))
    frames = pyarrow.concat_tables(pyarrow.parquet.read_table(io.BytesIO(part)) for part in parts)
    assert frames.select(["camera", "status"]).to_pylist() == [{"camera": "gate", "status": "ok"}]
