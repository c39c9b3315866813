import json
import subprocess

import pytest

from tests import servers

DEPLOY = servers.ROOT / "deploy"


def read_services():
    """The compose file's services as Compose itself reads them, with a dummy for each secret."""
    if not (compose := servers.find_tool("docker-compose")):
        pytest.skip("docker-compose is not installed; .ci/run installs it.")
    lines = (DEPLOY / ".env.example").read_text().splitlines()
    secrets = {line.rstrip("="): "dummy" for line in lines if not line.startswith("#")}
    command = [compose, "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(command, env=secrets, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]
