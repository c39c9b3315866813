"""Two runs on the same results."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from gabormark.data.results import journal, lease
from gabormark.data.results.lease import ResultsBusy, hold_lease
from gabormark.data.results.manifest import Holder
from gabormark.data.results.parts import Build, build_parts, publication
from tests.scoring.reading import read_all, rows_of


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)


def test_a_second_run_is_refused_while_the_first_lives(run, archive, anywhere):
    with hold_lease(anywhere), pytest.raises(ResultsBusy, match="Another run is writing"):
        run(archive, anywhere)
    assert run(archive, anywhere).frames == 6


def test_runs_that_start_together_score_each_frame_once(run, archive, anywhere):
    def attempt(_):
        try:
            return run(archive, anywhere).frames
        except ResultsBusy:
            return 0

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(attempt, range(3))) == 6
    assert len(rows_of(anywhere)) == 6


def test_the_claim_of_a_run_that_died_on_another_machine_runs_out(run, archive, anywhere, monkeypatch):
    assert lease.LEASE_SECONDS <= 45
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    holder = Holder(id="dead", host="elsewhere", process=1, since=datetime.now(UTC))
    lease.storage.write_bytes(f"{anywhere}/_state/heartbeats/dead", b"last beat")
    journal.append(anywhere, lease.Manifest(number=1, holder=holder))
    started = time.monotonic()
    assert run(archive, anywhere).frames == 6
    assert time.monotonic() - started >= 0.5


def test_a_stalled_run_cannot_commit_once_it_is_overtaken(run, archive, anywhere, fill, monkeypatch):
    run(archive, anywhere)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
    with pytest.raises(ResultsBusy, match="took over"), hold_lease(anywhere) as stalled:
        [part] = stalled.manifest.parts
        run(fill(archive, ["new.jpg"]), anywhere)
        expected = read_all(anywhere)
        built = build_parts([Build(part.name, part, without=["0.jpg"])], anywhere, stalled.staging)
        stalled.commit(**publication(stalled.manifest.parts, built))
    assert read_all(anywhere) == expected
    assert run(archive, anywhere).sources == 0


@pytest.mark.parametrize("lands", ["before the closing entry", "never"])
def test_a_commit_that_seemed_to_fail_may_land_later(run, archive, anywhere, tmp_path, monkeypatch, lands):
    """As when S3 answers a retry with 409 while the first request is still on its way."""
    create, late = lease.storage.create, []

    def slow_create(location, data):
        if not late and b'"table":"ledger"' in data:
            late.append((location, data))
            raise lease.storage.StorageError("Cannot write: ConditionalRequestConflict.")
        if late and lands != "never":
            create(*late[0])
        return create(location, data)

    with monkeypatch.context() as patch, pytest.raises(lease.storage.StorageError, match="Conflict"):
        patch.setattr(lease.storage, "create", slow_create)
        run(archive, anywhere)
    assert not create(late[0][0], b"later") and journal.read_manifest(anywhere).holder is None
    summary = run(archive, anywhere)
    assert (summary.frames, summary.warnings) == (6 if lands == "never" else 0, ())
    assert len(rows_of(anywhere)) == len(rows_of(anywhere, "objects")) == 6
