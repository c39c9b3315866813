"""Fixtures for the whole suite. Whatever is slow to make is made once a run."""

import fcntl
import os
import shutil
import subprocess
import sys
import uuid

import pytest

from gabormark.engine.processes import KEEP_MEMORY
from gabormark.engine.task import ONE_THREAD
from tests import servers

S3_PORT = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail every test that would be skipped.")


def pytest_configure(config):
    # Set before any test, so that every process a test starts knows the server, and reaches no other.
    config.stash[S3_PORT] = servers.free_port()
    servers.use_s3_at(config.stash[S3_PORT])
    # The test processes fill the cores, so a library's spare threads would only spin.
    os.environ.update(ONE_THREAD | KEEP_MEMORY)
    # Dask's watch on itself would cost each idle process 3% of a core.
    os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
    os.environ["DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL"] = "1s"
    os.environ["DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL"] = "5s"


def _forbid_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector.config)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` calls `make(path)` in one of the test processes, and gives the path to all."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent

    def once(name, make):
        path, done = folder / name, folder / f"{name}.done"
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(path, ignore_errors=True)
                make(path)
                done.touch()
        return path

    return once


@pytest.fixture(scope="session")
def scheduler():
    """The address of a running cluster with two workers."""
    with servers.dask_cluster(workers=2) as address:
        yield address


@pytest.fixture(scope="session", autouse=True)
def s3_process(request, tmp_path_factory, pytestconfig):
    """It is slow to wake, so it starts while other tests run."""
    is_needed = any("s3_bucket" in test.fixturenames or "s3" in test.name for test in request.session.items)
    if not (is_needed and servers.find_tool("weed")):
        yield None
        return
    with servers.s3_process(tmp_path_factory.mktemp("s3"), pytestconfig.stash[S3_PORT]) as process:
        yield process


@pytest.fixture(scope="session")
def s3_bucket(s3_process, pytestconfig):
    if not servers.find_tool("weed"):
        pytest.skip("SeaweedFS (`weed`) is not installed; .ci/run installs it.")
    assert s3_process, "A test that asks for S3 while it runs must have s3 in its name."
    return servers.s3_bucket(pytestconfig.stash[S3_PORT])


@pytest.fixture
def s3(s3_bucket):
    """The URL of an empty folder on a real S3 server."""
    return f"{s3_bucket}/{uuid.uuid4().hex}"


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, tmp_path):
    """The location of an empty folder, once on disk and once on S3."""
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "anywhere")


@pytest.fixture(scope="session")
def sample_folder(made_once):
    """What `gabormark sample` writes. Do not change it."""
    from gabormark.sample import write_sample

    return made_once("sample", write_sample)


@pytest.fixture(scope="session")
def small_sample(made_once):
    """A sample of 320 × 240 frames, as the ready models were trained on. Do not change it."""
    from gabormark.sample import write_sample

    return made_once("small", lambda out: write_sample(out, frames=12, train=12, test=10, size=(320, 240)))


@pytest.fixture(scope="session")
def ready_model():
    """An `auto` model that needs no training."""
    return servers.ROOT / "tests/released/1/plates.model"


@pytest.fixture(scope="session")
def ready_paper_model():
    return servers.ROOT / "tests/released/1/paper.model"


def _trained(preset, made_once, sample_folder, scheduler, **options):
    from gabormark.commands.train import train

    labels = str(sample_folder / "train.csv")
    return made_once(
        f"{preset}.model", lambda out: train(labels, str(out), preset=preset, scheduler=scheduler, **options)
    )


@pytest.fixture(scope="session")
def paper_model(made_once, sample_folder, scheduler):
    return _trained("paper", made_once, sample_folder, scheduler)


@pytest.fixture(scope="session")
def auto_model(made_once, sample_folder, scheduler):
    return _trained("auto", made_once, sample_folder, scheduler, settings={"objects": {"effort": 0.3}})


@pytest.fixture(scope="session")
def shared_data():
    folder = servers.ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The real data sets are not in ../shared/data.")
    return folder


@pytest.fixture(scope="session")
def command():
    """`command("score", ...)` runs gabormark in a new process, and returns it with its output as text."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "gabormark", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)

    return run
