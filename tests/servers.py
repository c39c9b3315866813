"""Real servers on loopback, for the tests and the benchmarks."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gabormark.data import storage
from gabormark.engine.task import ONE_THREAD

ROOT = Path(__file__).parents[1]
BUCKET = "gabormark"
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


def free_port():
    """A port below the range that the system hands out, so that it stays free until it is used."""
    while True:
        port = random.SystemRandom().randrange(12000, 30000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log=os.devnull, **options):
    """A process that is killed at the end."""
    with Path(log).open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def find_tool(name):
    return shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]]))


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def use_s3_at(port):
    """Point this process and its children at the port, and at no other S3 server or account."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(s3_environment(port))


@contextmanager
def s3_server(folder, port):
    """SeaweedFS with one bucket, whose URL it yields. Call `use_s3_at(port)` first."""
    with s3_process(folder, port):
        yield s3_bucket(port)


def s3_process(folder, port):
    """For its first 15 seconds, it holds back all but the smallest writes."""
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-{part}.port" for part in ("master", "volume", "filer")]
    flags += [f"-{part}.port.grpc" for part in ("master", "volume", "filer", "s3")]
    distinct = {free_port() for _ in range(2 * len(flags))} - {port}
    ports = [f"{flag}={number}" for flag, number in zip(flags, distinct, strict=False)]
    command = [
        *(find_tool("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=30"),
    ]
    return running(command, folder / "log", cwd=folder)


def s3_bucket(port):
    wait_until(lambda: is_listening(port), "SeaweedFS")
    wait_until(_makes_bucket, "SeaweedFS's first write")
    return f"s3://{BUCKET}"


def _makes_bucket():
    """An administrator's first write does. The server listens before it is ready for one."""
    with suppress(storage.StorageError):
        storage.write_bytes(f"s3://{BUCKET}/ready", b"ready")
        return True
    return False


def dask_scheduler(port, *options, **process_options):
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", port]
    return running(
        [*command, "--no-dashboard", "--dashboard-address", "127.0.0.1:0", *options], **process_options
    )


def dask_worker(address, *options, **process_options):
    """One worker process with no nanny, so that killing it leaves nothing behind."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
    command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return running([*command, *options], **process_options)


@contextmanager
def dask_cluster(workers, path=ROOT):
    """A scheduler and workers as a user would start them, importing from `path` too. Yields the address."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    environment = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    environment["PYTHONPATH"] = os.pathsep.join([str(path), *sys.path])
    with ExitStack() as stack:
        stack.enter_context(dask_scheduler(port, env=environment))
        for _ in range(workers):
            stack.enter_context(dask_worker(address, env=environment))
        wait_until(lambda: is_listening(port), "the Dask scheduler")
        yield address
