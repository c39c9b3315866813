from datetime import UTC, date, datetime, timedelta

import pytest

from gabormark.data.archive.times import parse_duration
from gabormark.data.catalog.catalog import open_archive, open_labels, read_catalog, resolve
from gabormark.data.yaml_file import read_yaml
from gabormark.errors import GabormarkError, UsageError

CATALOG = """
version: 2
archives:
  gates:
    description: Both gates
    path: ${CAMERAS:-cameras}
    pattern: "{camera}/%Y-%m-%d/%H%M%S"
    timezone: Europe/Helsinki
    lookback: 2d
    regions:
      01: [0, 100, 640, 480]
      "*": [0, 0, 320, 240]
    ignore:
      "*": [0, 0, 200, 20]
      01: [[10, 30, 20, 40], [[0, 0], [9, 0], [0, 9.5]]]
      02: [[0, 0], [9, 0], [9, 9], [0, 9]]
    sizes: {01: [20, 80], "*": [40, 400]}
labels:
  plates: {path: labels/plates.csv, images: ../photos, kind: plate}
models:
  plates: {path: "s3://${BUCKET}/plates.model"}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    monkeypatch.delenv("GABORMARK_CATALOG", raising=False)
    return (tmp_path / "data_catalog.yaml").write_text


def test_paths_are_relative_to_the_catalog(write, tmp_path):
    write(CATALOG)
    assert resolve("@gates", "archives") == str(tmp_path / "cameras")
    labels = open_labels("@plates")
    assert (labels.path, labels.kind) == (str(tmp_path / "labels/plates.csv"), "plate")
    assert labels.images == str(tmp_path.parent / "photos")
    assert open_labels("@plates", images="mine").images == str(tmp_path / "below/mine")


def test_paths_and_urls_need_no_catalog(write, tmp_path):
    assert resolve("a.model", "models") == str(tmp_path / "below/a.model")
    assert resolve("s3://bucket/a.model", "models") == "s3://bucket/a.model"
    with pytest.raises(GabormarkError, match=r"no data_catalog\.yaml .* GABORMARK_CATALOG"):
        resolve("@plates", "models")


def test_variable_names_another_catalog(write, tmp_path, monkeypatch):
    write(CATALOG)
    (tmp_path / "other.yaml").write_text("models: {plates: {path: other.model}}")
    monkeypatch.setenv("GABORMARK_CATALOG", "../other.yaml")
    assert resolve("@plates", "models") == str(tmp_path / "other.model")


def test_environment_values(write, monkeypatch):
    write(CATALOG)
    monkeypatch.setenv("BUCKET", "")
    with pytest.raises(GabormarkError, match=r"models\.plates: BUCKET is not set"):
        resolve("@plates", "models")
    monkeypatch.setenv("BUCKET", "fleet")
    assert resolve("@plates", "models") == "s3://fleet/plates.model"


def test_archive_has_its_regions_and_lookback(write):
    write(CATALOG)
    archive = open_archive("@gates")
    assert archive.region_of("01") == (0, 100, 640, 480)
    assert archive.region_of("02") == archive.region_of(None) == (0, 0, 320, 240)
    assert abs(datetime.now(UTC) - archive.window.since - timedelta(days=2)) < timedelta(minutes=5)


def test_archive_has_what_each_camera_ignores_and_its_sizes(write):
    write(CATALOG)
    archive, clock = open_archive("@gates"), ((0, 0), (200, 0), (200, 20), (0, 20))
    assert archive.ignored_in(None) == archive.ignored_in("03") == (clock,)
    assert archive.ignored_in("01") == (
        clock,
        ((10, 30), (20, 30), (20, 40), (10, 40)),
        ((0, 0), (9, 0), (0, 9.5)),
    )
    assert archive.ignored_in("02") == (clock, ((0, 0), (9, 0), (9, 9), (0, 9)))
    assert [archive.sizes_of(camera) for camera in ("01", "02", None)] == [(20, 80), (40, 400), (40, 400)]
    assert open_archive(".").sizes_of("01") is None


def test_a_number_with_a_leading_zero_is_not_octal(write):
    write("archives: {a: {path: x, regions: {'*': [000, 040, 0960, 0540]}}}")
    assert open_archive("@a").region_of(None) == (0, 40, 960, 540)


def test_bounds_are_in_the_archives_zone_and_replace_the_lookback(write):
    write(CATALOG)
    window = open_archive("@gates", until=date(2026, 1, 2)).window
    assert (window.since, window.until) == (None, datetime(2026, 1, 1, 22, tzinfo=UTC))
    assert open_archive("@gates", since="2026-01-02T03:00Z").window.since == datetime(
        2026, 1, 2, 3, tzinfo=UTC
    )


@pytest.mark.parametrize(
    ("archive", "bounds", "message"),
    [
        ("@gates", {"since": "01/02/2026"}, "like 2026-03-31"),
        ("@gates", {"since": "2026-02-01", "until": "2026-01-01"}, "not before"),
        (".", {"since": "2d"}, "`pattern`"),
    ],
)
def test_wrong_bounds(write, archive, bounds, message):
    write(CATALOG)
    with pytest.raises(UsageError, match=message):
        open_archive(archive, **bounds)


def test_durations():
    assert [parse_duration(text) / timedelta(hours=1) for text in ["90m", "6 H", "2 Days"]] == [1.5, 6, 48]
    for ambiguous in "1M", "2", "0d":
        with pytest.raises(ValueError, match="write it like"):
            parse_duration(ambiguous)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("archives: {a: {pth: x}}", r"archives\.a: `path` is missing.*Did you mean `path`"),
        ("archives: {a: x}", r"archives\.a: .*`path: …`"),
        ("archives: {aa: {path: x}}", "no @a under `archives`. Did you mean `aa`"),
        ("models: {a: {path: x}}", "@a is under `models`"),
        ("archive: {a: {path: x}}", "Did you mean `archives`"),
        ("archives: [a]", "no dash"),
        ("version: 3", "format version 3"),
        ("", "not a catalog"),
        ("archives: {a: {path: x, timezone: Mars}}", "Mars is not a time zone"),
        ("archives: {a: {path: x, lookback: 1d}}", "lookback needs a pattern"),
        ("archives: {a: {path: x, pattern: '{cam}/*'}}", r"\{cam\} is not known"),
        ("archives: {a: {path: x, pattern: '%Y%M%d'}}", "%m is the month"),
        ("archives: {a: {path: x, regions: {g: [0, 0, 9, 9]}}}", r"pattern with \{camera\}"),
        ("archives: {a: {path: x, regions: {'*': [9, 0, 5, 9]}}}", "x_min, y_min, x_max, y_max"),
        ("archives: {a: {path: x, sizes: {g: [9, 90]}}}", r"pattern with \{camera\}"),
        ("archives: {a: {path: x, sizes: [9, 90]}}", "`sizes` is given for each camera"),
        ("archives: {a: {path: x, sizes: {'*': [0.5, 2]}}}", r"\[least, greatest\] in pixels"),
        ("archives: {a: {path: x, ignore: {'*': [[0, 0], [9, 9]]}}}", "list boxes as"),
        ("archives: {a: {path: x, ignore: {'*': [[50, 50, 20, 20]]}}}", "each minimum below its maximum"),
        ("archives: {a: {path: x, ignore: {'*': [0.1, 0.1, 0.5, 0.5]}}}", "not in shares of the frame"),
        ("archives: {a: {path: x, ignore: {'*': [0, 0, .inf, 9]}}}", "finite number"),
        ("archives:\n  a:\n    path: x\n  a:\n    path: y", "line 4: a is given twice"),
        ("archives:\n  a:\n    pattern: {camera}/%Y", "line 3: .* put quotes"),
        ("archives:\n\xa0\xa0a: {path: x}", "line 2: .* no-break space"),
        ("archives:\n  a:\n    path:\xa0x", "line 3: .* no-break space"),
        ("archives: {a: {path: 010}}", "`path` must be text. Put quotes"),
        ("archives:\n\ta: x", "line 2: .* not tabs"),
        ("archives: !!python/object/apply:print [x]", "line 1: could not determine a constructor"),
    ],
)
def test_wrong_catalog_names_the_place_and_the_fix(write, text, message):
    write(text)
    with pytest.raises(GabormarkError, match=message) as error:
        resolve("@a", "archives")
    assert "data_catalog.yaml" in str(error.value)


@pytest.mark.parametrize(
    "entry", ["path: 's3://me:hunter2@bucket'", "path: x, secret_key: hunter2", "path: 's3://b/${MY_TOKEN}'"]
)
def test_secrets_are_refused_and_not_repeated(write, monkeypatch, entry):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    write(f"archives: {{a: {{{entry}}}}}")
    with pytest.raises(GabormarkError, match=r"(?i)credentials|secret") as error:
        resolve("@a", "archives")
    assert "hunter2" not in str(error.value)


def test_flow_names_in_any_spelling(write):
    write("jobs: {a: {flow: Train_and_Score}}")
    assert read_catalog().jobs()["a"].flow == "train-and-score"


def test_wrong_cron(write):
    write("jobs: {a: {flow: score, cron: '61 * * * *'}}")
    with pytest.raises(GabormarkError, match=r"jobs\.a: `cron`: bad minute"):
        read_catalog().jobs()


@pytest.mark.parametrize(
    "text",
    [
        "[" * 5000,
        "#" * 1_000_001,
        "a: &a [*a]",
        "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)),
    ],
    ids=["deep", "large", "endless", "doubling"],
)
def test_yaml_past_a_limit_is_refused(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(GabormarkError, match="past the limit"):
        read_yaml(str(tmp_path / "a.yaml"))


def test_yaml_anchors_merge(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "utf-8-sig")
    assert read_yaml(str(tmp_path / "a.yaml"))["b"] == {"x": 1, "y": 3}
