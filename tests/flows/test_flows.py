import base64
import json
import os
import queue
import shutil
import signal
from datetime import UTC, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import httpx
import psutil
import pytest
import xarray
import yaml

from gabormark.data import storage
from gabormark.data.archive.stills import still_size
from gabormark.data.catalog.catalog import read_catalog
from gabormark.data.model_file.container import read_model
from gabormark.errors import GabormarkError
from tests import servers
from tests.flows.prefect_server import Api, environment, run, service

pytestmark = pytest.mark.xdist_group("prefect")  # one test process, so one server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="module")
def api(home):
    port = servers.free_port()
    start = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    with service(start, home / "server.log", env=environment(home)):
        api = Api(f"http://127.0.0.1:{port}/api")
        api.wait_until_up()
        yield api


@pytest.fixture
def flows(api, home):
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    from gabormark_flows import flows

    with temporary_settings({PREFECT_API_URL: api.url, PREFECT_HOME: home}):
        yield flows
    # Left until the process ends, they would keep calling a server that is gone.
    APILogWorker.drain_all()
    EventsWorker.drain_all()


@pytest.fixture
def frames(small_sample, tmp_path):
    """A folder of four frames."""
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(sorted(small_sample.glob("frames/**/*.jpg"))[:4]):
        shutil.copy(frame, tmp_path / "frames" / f"{number}.jpg")
    return tmp_path / "frames"


def count(results, dataset="frames"):
    return duckdb.sql(f"select count(*) from '{results}/{dataset}/*.parquet'").fetchall()[0][0]


def test_chain_runs_with_no_server_and_names_its_report(few_labels, quick_settings, frames, tmp_path, home):
    (frames / "broken.jpg").write_text("no image")
    line = ["gabormark-flows", "run", "train-and-score", few_labels, "frames", "--test-labels", few_labels]
    line += [
        "--model",
        "a.model",
        "--out",
        "results",
        "--report",
        "report.html",
        "--settings",
        quick_settings,
    ]
    done = run([*line, "--top-k", "2", "--no-gallery", "--workers", "1"], environment(home), cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    assert (count(tmp_path / "results"), count(tmp_path / "results", "candidates")) == (5, 4 * 4 * 2)
    assert str(tmp_path / "report.html") in done.stdout.splitlines()[-1]
    assert (tmp_path / "report.html").exists()
    best = done.stdout.partition("The best finds:")[2]
    assert all(f"{number}.jpg" in best for number in range(4))
    assert "distributed" not in done.stderr


@pytest.mark.parametrize(
    ("line", "stop"),
    [
        (["gabormark-flows", "run", "train", "a.csv", "--out", "m", "--settings", "s.yaml"], signal.SIGTERM),
        (
            [
                "python",
                "-c",
                "import gabormark_flows.flows as f; f.train('a', out='m', settings='s.yaml')",
            ],
            signal.SIGKILL,
        ),
    ],
)
def test_the_temporary_server_has_a_password_and_ends_with_the_run(line, stop, home, tmp_path):
    os.mkfifo(tmp_path / "s.yaml")  # The run waits for ever to read it.
    with service(line, tmp_path / "log", env=environment(home), cwd=tmp_path) as process:
        servers.wait_until(lambda: "Beginning flow run" in (tmp_path / "log").read_text(), "the run", 240)
        (server,) = psutil.Process(process.pid).children()
        (port,) = {each.laddr.port for each in server.net_connections() if each.status == "LISTEN"}
        assert httpx.post(f"http://127.0.0.1:{port}/api/flow_runs/filter", trust_env=False).status_code == 401
        process.send_signal(stop)
        assert process.wait(120) == (143 if stop == signal.SIGTERM else -stop)
        servers.wait_until(lambda: not servers.is_listening(port), "the server to stop")


def test_schedule_fires_and_runs_take_parameters_but_never_overlap(
    api, home, ready_paper_model, frames, scheduler, tmp_path
):
    parameters = {
        "model": str(ready_paper_model),
        "archive": "@cameras",
        "scheduler": scheduler,
    }
    hour = (datetime.now(UTC).hour + 12) % 24
    catalog = {
        "archives": {"cameras": {"path": "frames"}},
        "jobs": {
            "daily": {
                "flow": "score",
                "cron": f"7 {hour} * * *",
                "parameters": parameters | {"out": "scheduled"},
            },
            "on-request": {"flow": "score", "parameters": parameters | {"out": "unused"}},
        },
    }
    (tmp_path / "data_catalog.yaml").write_text(json.dumps(catalog))
    env = environment(home, PREFECT_API_URL=api.url)
    log = tmp_path / "serve.log"
    with service(["gabormark-flows", "serve"], log, env=env, cwd=tmp_path) as serving:
        servers.wait_until(lambda: api.deployments().keys() >= catalog["jobs"].keys(), "the deployments")
        serving.send_signal(signal.SIGSTOP)  # so that two runs are due at once
        for _ in range(2):
            api.trigger("on-request", out="asked", top_k=1)
        serving.send_signal(signal.SIGCONT)
        assert api.hasten("daily").time() == time(hour, 7)
        assert api.wait_for_ends("on-request", 2) == {"COMPLETED", "CANCELLED"}, log.read_text()
        assert api.wait_for_ends("daily") == {"COMPLETED"}, log.read_text()
    assert count(tmp_path / "asked", "candidates") == 4 * 4
    assert count(tmp_path / "scheduled") == 4
    assert api.deployments()["daily"]["parameters"]["on_change"] == "keep"
    assert "daily-score" in api.artifacts()


def test_a_job_that_left_its_catalog_is_withdrawn_and_no_other(flows, api, tmp_path):
    from gabormark_flows.deployments import deploy_jobs

    def deploy(catalog, *names):
        job = {"flow": "train", "parameters": {"labels": "a.csv", "out": "m"}}
        (tmp_path / catalog).write_text(json.dumps({"jobs": dict.fromkeys(names, job)}))
        return deploy_jobs(read_catalog(tmp_path / catalog), "pool")

    deploy("theirs.yaml", "theirs")
    deploy("ours.yaml", "kept", "dropped")
    assert deploy("ours.yaml", "kept") == ["Published train/kept", "Withdrew dropped"]
    assert api.deployments().keys() & {"theirs", "kept", "dropped"} == {"theirs", "kept"}


def test_bad_input_fails_at_once_with_no_traceback(api, home, tmp_path):
    (tmp_path / "data_catalog.yaml").write_text(
        "jobs: {a: {flow: train, parameters: {labels: no.csv, out: m}}}"
    )
    (tmp_path / "below").mkdir()
    env = environment(home, PREFECT_API_URL=api.url)
    done = run(["gabormark-flows", "run", "job", "a"], env, cwd=tmp_path / "below")
    assert done.returncode == 1
    assert str(tmp_path / "no.csv") in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr and "Retry 1" not in done.stderr


def test_score_leaves_a_summary_and_only_on_request_a_gallery(
    flows, api, ready_model, frames, scheduler, tmp_path
):
    out = tmp_path / "[link](x)"
    flows.score(str(ready_model), str(frames / "0.jpg"), out=f"{out}-by-default", scheduler=scheduler)
    assert "score-score" in api.artifacts() and "score-gallery" not in api.artifacts()
    outcome = flows.score(str(ready_model), str(frames), out=str(out), gallery=True, scheduler=scheduler)
    artifacts = api.artifacts()
    assert [line.removeprefix("    ") for line in artifacts["score-score"].splitlines()] == outcome.lines
    assert all(line.startswith("    ") for line in artifacts["score-score"].splitlines() if line)
    assert min(still_size(base64.b64decode(artifacts["score-gallery"].partition(",")[2]))) > 50


def test_a_score_keeps_crops_and_the_manuals_automation_tells_of_a_silent_camera(
    flows, api, ready_model, frames, scheduler, tmp_path, monkeypatch
):
    received = queue.SimpleQueue()

    class Pager(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    for hours_ago in range(48, 108, 3):
        taken = datetime.now(UTC) - timedelta(hours=hours_ago)
        storage.write_bytes(
            f"{tmp_path}/in/gate/{taken:%Y-%m-%d/%H%M%S}.jpg", (frames / "0.jpg").read_bytes()
        )
    (tmp_path / "catalog.yaml").write_text(
        "archives: {gates: {path: in, pattern: '{camera}/%Y-%m-%d/%H%M%S'}}"
    )
    monkeypatch.setenv("GABORMARK_CATALOG", str(tmp_path / "catalog.yaml"))
    automation = yaml.safe_load(
        (servers.ROOT / "docs/health.md").read_text().split('"alert.yaml"')[1].split("```")[0]
    )

    with HTTPServer(("127.0.0.1", 0), Pager) as pager:
        from prefect.blocks.notifications import CustomWebhookNotificationBlock

        url, pager.timeout = f"http://127.0.0.1:{pager.server_port}", 120
        block = CustomWebhookNotificationBlock(
            name="pager", url=url, json_data={"subject": "{{subject}}", "text": "{{body}}"}
        )
        automation["actions"][0]["block_document_id"] = str(block.save("pager"))
        api.post("automations/", automation)
        outcome = flows.score(str(ready_model), "@gates", out=f"{tmp_path}/out", crops=1, scheduler=scheduler)
        pager.handle_request()

    subject, body = received.get_nowait().values()
    assert (
        subject == "Camera gate is in trouble"
        and body.startswith("gate: no frames since")
        and body in outcome.lines
    )
    assert len(list(tmp_path.glob("out/crops/gate/*/*.png"))) == count(tmp_path / "out", "tracks") > 0


def test_cubes_flow_retries_a_passing_fault(
    flows, ready_paper_model, frames, scheduler, tmp_path, monkeypatch
):
    faults, read = [storage.StorageError("The server is busy.")], storage.read_bytes

    def flaky(location):
        if faults:
            raise faults.pop()
        return read(location)

    monkeypatch.setattr("gabormark_flows.stages.RETRY_SECONDS", [0.01])
    monkeypatch.setattr(storage, "read_bytes", flaky)
    flows.cubes(str(ready_paper_model), str(frames), out=str(tmp_path / "cubes.zarr"), scheduler=scheduler)
    assert not faults
    assert xarray.open_zarr(tmp_path / "cubes.zarr").sizes["frame"] == 4


def test_train_and_tune_flows_write_models(flows, few_labels, quick_settings, scheduler, tmp_path):
    options = {"settings": str(quick_settings), "rotation": 5, "scheduler": scheduler}
    flows.train(str(few_labels), out=f"{tmp_path}/trained", keep_cubes=f"{tmp_path}/kept.zarr", **options)
    (tmp_path / "two-folds.yaml").write_text("{preset: paper, folds: 2}")
    options["settings"] = f"{tmp_path}/two-folds.yaml"
    flows.tune(str(few_labels), out=f"{tmp_path}/tuned", minutes=0, **options)
    for name in "trained", "tuned":
        settings = read_model(f"{tmp_path}/{name}").settings
        assert (settings.preset, settings.rotation) == ("paper", 5)
    assert (tmp_path / "kept.zarr/zarr.json").exists()


def test_retraining_keeps_the_better_model(
    flows, ready_model, few_labels, quick_settings, small_sample, scheduler, tmp_path
):
    model = tmp_path / "plates.model"
    shutil.copy(ready_model, model)
    options = {"model": str(model), "test_labels": str(small_sample / "test.csv"), "scheduler": scheduler}
    outcome = flows.retrain(str(few_labels), settings=str(quick_settings), **options)
    assert "stays" in outcome.lines[-1]
    assert model.read_bytes() == ready_model.read_bytes()
    assert (tmp_path / "plates.model.challenger").exists()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("{model: m, archive: a}", "`out` is missing"),
        ("{model: m, archive: a, out: r, topk: 1}", "Did you mean `top_k`"),
        ("{model: m, archive: a, out: r, top-k: 0}", "top_k: .*greater than or equal to 1"),
        ("{model: m, archive: a, out: 's3://me:hunter2@b'}", "`out`: a URL must not hold credentials"),
        ("{model: m, archive: a, out: r}", "Schedules need a Prefect server"),
    ],
)
def test_jobs_are_checked_before_they_are_published(tmp_path, parameters, message):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from gabormark_flows.deployments import serve_jobs

    (tmp_path / "catalog.yaml").write_text(f"jobs: {{a: {{flow: score, parameters: {parameters}}}}}")
    with temporary_settings({PREFECT_API_URL: None}), pytest.raises(GabormarkError, match=message):
        serve_jobs(read_catalog(tmp_path / "catalog.yaml"))


@pytest.mark.parametrize(
    "url", ["s3://me:hunter2@b", "s3://me:hunter2/x@b/a", "https://b.invalid/a?X-Amz-Signature=hunter2"]
)
def test_credentials_are_refused_before_prefect_could_store_them(url, monkeypatch):
    from gabormark_flows import deployments, flows, stages

    monkeypatch.setattr(stages, "prefect_server", lambda: pytest.fail("A flow run was about to begin."))
    for give in (
        lambda: deployments.checked("score", {"model": "m", "archive": url, "out": "r"}),
        lambda: flows.score("m", url, out="r"),
    ):
        with pytest.raises(GabormarkError, match="`archive`: a URL must not hold credentials") as caught:
            give()
        assert "hunter2" not in str(caught.value)


def test_every_flow_is_a_command_and_a_kind_of_job():
    from typer.testing import CliRunner

    from gabormark.data.catalog.entries import JobEntry
    from gabormark_flows.cli import FLOWS, app

    assert set(FLOWS) == set(JobEntry.model_json_schema()["properties"]["flow"]["enum"])
    for command in [[], ["run"], ["serve"], ["deploy"], ["run", "job"], *(["run", name] for name in FLOWS)]:
        assert "Example:" in CliRunner().invoke(app, [*command, "--help"]).output
