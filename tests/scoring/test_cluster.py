"""Clusters that someone else started: TLS, changing workers, another version, and kills."""

import ipaddress
import operator
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import dask
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks import kills
from gabormark.commands.score import score
from gabormark.engine import cluster
from gabormark.engine.cluster import SchedulerUnavailable, open_cluster
from gabormark.engine.runner import dispatch
from gabormark.errors import GabormarkError
from tests import servers
from tests.archive.videos import write_video
from tests.scoring.conftest import FAULTS, faulty_environment
from tests.scoring.reading import read_all, read_dataset


def write_certificate(path):
    """One self-signed file that serves as the authority, and as everyone's certificate and key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return str(path)


def test_tls_with_workers_that_share_only_s3(command, model, fill, s3, tmp_path):
    pem, port = write_certificate(tmp_path / "tls.pem"), servers.free_port()
    address, tls = f"tls://127.0.0.1:{port}", ("--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem)
    names = ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")
    environment = os.environ | {f"DASK_DISTRIBUTED__COMM__TLS__{name}": pem for name in names}
    # Through /proc/self, the model is a file that only the client can see.
    with (
        model.open("rb") as file,
        servers.dask_scheduler(port, "--protocol", "tls", *tls),
        servers.dask_worker(address, *tls),
    ):
        archive = fill(f"{s3}/in", ["a.jpg", "b.jpg"])
        line = "score", f"/dev/fd/{file.fileno()}", archive, "--out", f"{s3}/out", "--scheduler", address
        refused = command(*line, pass_fds=[file.fileno()])
        done = command(*line, env=environment, pass_fds=[file.fileno()])
    assert (
        refused.returncode == 1 and "TLS needs DASK_" in refused.stderr and "Traceback" not in refused.stderr
    )
    assert done.returncode == 0 and "Scored 2 frames" in done.stdout, done.stderr


def test_a_worker_that_cannot_see_the_archive_is_an_error(run, archive, out):
    folder = os.open(archive, os.O_RDONLY)
    private = os.dup2(folder, 900)
    try:
        with pytest.raises(GabormarkError, match="A worker cannot see"):
            run(f"/dev/fd/{private}", out)
    finally:
        os.close(folder)
        os.close(private)


def test_workers_may_join_and_leave(run, model, fill, tmp_path, out, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_COMMIT_SECONDS", 0)
    archive = fill(tmp_path / "a", [*(f"{number}.jpg" for number in range(39)), "wait.jpg"])
    port = servers.free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        stack.enter_context(servers.dask_scheduler(port))
        summary = thread.submit(score, model, archive, out, scheduler=address)
        with servers.dask_worker(address, env=faulty_environment()) as first:
            servers.wait_until((archive / "wait.jpg.waiting").exists, "the first worker to be halfway")
            [child] = psutil.Process(first.pid).children()
        stack.enter_context(servers.dask_worker(address))
        assert summary.result(90).frames == 40
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    run(archive, tmp_path / "undisturbed")
    assert read_all(out) == read_all(tmp_path / "undisturbed")


def test_rows_are_published_while_one_long_task_runs(model, archive, out, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_COMMIT_SECONDS", 0.5)
    write_video(archive / "wait_header.mp4", 10)
    with servers.dask_cluster(workers=2, path=FAULTS) as address, ThreadPoolExecutor(1) as thread:
        summary = thread.submit(score, model, archive, out, scheduler=address)
        try:
            servers.wait_until(lambda: len(read_dataset(out, "frames") or ()) == 6, "the stills' rows")
        finally:
            (archive / "wait_header.mp4.go").touch()
        assert summary.result().frames == 16


def test_a_worker_with_another_version_is_refused(run, archive, out, monkeypatch):
    theirs = cluster.installed_version()
    monkeypatch.setattr(cluster, "installed_version", lambda: "99.0")
    with pytest.raises(GabormarkError, match=re.escape(f"has gabormark {theirs}, but this is 99.0")):
        run(archive, out)


@pytest.mark.parametrize("error", [GabormarkError, ZeroDivisionError, KeyboardInterrupt])
def test_any_failure_is_raised_only_once_the_running_tasks_have_ended(scheduler, tmp_path, error):
    def task():
        while not (tmp_path / "failed").exists():
            time.sleep(0.01)
        time.sleep(0.1)
        (tmp_path / "late").touch()

    def items():
        yield task
        (tmp_path / "failed").touch()
        raise error

    with open_cluster(scheduler=scheduler) as cluster, pytest.raises(error):
        list(cluster.map_unordered(operator.call, items()))
    assert (tmp_path / "late").exists()


def test_a_missing_scheduler_is_a_fault_that_may_pass():
    address = f"tcp://127.0.0.1:{servers.free_port()}"
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "0.2s"})
    with impatient, pytest.raises(SchedulerUnavailable, match=address), open_cluster(scheduler=address):
        pass


def test_a_local_cluster_stays_on_loopback_admits_no_other_client_and_replaces_a_dead_worker():
    before = set(psutil.Process().children())
    with open_cluster(workers=1) as local:
        [worker] = set(psutil.Process().children()) - before
        sockets = [*worker.net_connections(), *psutil.Process().net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        address = local._client.scheduler.address.replace("tls:", "tcp:")
        impatient = dask.config.set({"distributed.comm.timeouts.connect": "0.2s"})
        with impatient, pytest.raises(SchedulerUnavailable), open_cluster(scheduler=address):
            pass
        worker.kill()
        assert list(local.map(abs, [-1, -2, -3], description="Testing")) == [1, 2, 3]
    assert set(psutil.Process().children()) <= before


def test_one_more_run_mends_a_kill_of_any_process(model, tmp_path):
    tally = kills.campaign(model, str(tmp_path), kills=len(kills.VICTIMS), stills=60)
    assert tally.rounds and tally.reads and not tally.faults
    assert set(tally.kills) == set(kills.VICTIMS)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_large_task_draws_no_warning_from_dask(scheduler):
    with open_cluster(scheduler=scheduler) as running:
        assert list(running.map_unordered(len, [bytes(11_000_000)])) == [11_000_000]
