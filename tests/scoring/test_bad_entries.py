"""What the archive's readers notice reaches the summary and the rows."""

from pathlib import Path

from tests.scoring.reading import rows_of


def test_a_bad_entry_costs_only_itself(run, archive, out):
    folder = Path(archive)
    data = (folder / "0.jpg").read_bytes()
    (folder / "half.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (folder / "latest").symlink_to("latest")
    (folder / "newest.jpg").symlink_to("5.jpg")
    (folder / "export.g64").write_bytes(b"another maker's format")
    summary = run(archive, out)
    assert (summary.failed, summary.unreadable, summary.ignored_types) == (2, 1, (".g64",))
    assert summary.is_incomplete and any("latest" in str(failure) for failure in summary.failures)
    statuses = {row["source"]: row["status"] for row in rows_of(out, "frames")}
    assert statuses == {f"{number}.jpg": "ok" for number in range(6)} | {"half.jpg": "failed"}
