"""Starting Prefect's programs and asking its server, without importing it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

import gabormark_flows  # noqa: F401 - turns telemetry off for the programs started here
from tests import servers

BIN = Path(sys.executable).parent
ENDED = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


def environment(home, **settings):
    """This process's environment, less any Prefect server or account of the user's."""
    quiet = {"PREFECT_SERVER_ANALYTICS_ENABLED", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"}
    kept = {key: value for key, value in os.environ.items() if key in quiet or not key.startswith("PREFECT_")}
    eager = {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_WORKER_QUERY_SECONDS": "1"}
    paths = {"PREFECT_HOME": str(home), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return kept | eager | paths | {"PREFECT_SERVER_UI_ENABLED": "false"} | settings


@contextmanager
def service(command, log, **options):
    """A process that is killed at the end, along with those that it started."""
    with servers.running(command, log, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(command, env, **options):
    line = list(map(str, command))
    return subprocess.run(line, env=env, capture_output=True, text=True, timeout=400, **options)


class Api:
    def __init__(self, url, auth=None):
        self.url, self.auth = url, auth

    def wait_until_up(self):
        servers.wait_until(lambda: servers.is_listening(httpx.URL(self.url).port), "the Prefect server", 240)

    def post(self, path, body=None):
        """While its database is locked, Prefect answers 503 and expects to be asked again."""

        def answer():
            options = {"json": body or {}, "auth": self.auth, "timeout": 60, "trust_env": False}
            reply = httpx.post(f"{self.url}/{path}", **options)
            return reply.status_code != httpx.codes.SERVICE_UNAVAILABLE and reply

        reply = servers.wait_until(answer, f"an answer to {path}")
        return reply.raise_for_status().content and reply.json()

    def deployments(self):
        return {deployment["name"]: deployment for deployment in self.post("deployments/filter")}

    def trigger(self, deployment, **parameters):
        self.post(
            f"deployments/{self.deployments()[deployment]['id']}/create_flow_run", {"parameters": parameters}
        )

    def hasten(self, deployment):
        """Make the next run that a deployment's schedule has planned due now."""
        query = {"deployments": {"name": {"any_": [deployment]}}, "sort": "EXPECTED_START_TIME_ASC"}

        def planned():
            time.sleep(0.5)
            return self.post("flow_runs/filter", query)

        first = servers.wait_until(planned, f"the schedule of {deployment}")[0]
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self.post(f"flow_runs/{first['id']}/set_state", {"state": due, "force": True})
        return datetime.fromisoformat(first["expected_start_time"])

    def wait_for_ends(self, deployment, runs=1):
        """The states in which a deployment's runs ended, once that many have."""
        in_an_end = {"state": {"type": {"any_": sorted(ENDED)}}}
        query = {"deployments": {"name": {"any_": [deployment]}}, "flow_runs": in_an_end}

        def ends():
            time.sleep(1)
            ended = self.post("flow_runs/filter", query)
            return len(ended) >= runs and {run["state_type"] for run in ended}

        return servers.wait_until(ends, f"the runs of {deployment}", 300)

    def artifacts(self):
        """The latest data under each key."""
        return {artifact["key"]: artifact["data"] for artifact in self.post("artifacts/latest/filter")}
