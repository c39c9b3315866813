"""The command line, the Python API and the flows are made from the same records."""

import inspect
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated

import psutil
import pytest
import typer
from typer.testing import CliRunner

import gabormark
from gabormark.commands.cli import add_command, app, run_program
from gabormark.commands.options import COMMANDS, ScoreOptions, TrainOptions
from gabormark.commands.outputs import page_file
from gabormark.commands.record import Option, command
from gabormark.commands.report import report
from gabormark.data import storage
from gabormark.errors import UsageError
from gabormark_flows import stages
from gabormark_flows.flows import FLOWS
from tests import servers


@dataclass(frozen=True, kw_only=True)
class WithANewOption(ScoreOptions):
    """Score.

    Example: gabormark score m a --out r
    """

    blur: Annotated[float, Option("Blur by this much.", "PIXELS", least=0, most=9)] = 0.0


def test_one_new_field_reaches_the_function_the_command_line_and_the_flow(monkeypatch):
    @command(WithANewOption)
    def score(options) -> float:
        return options.blur

    assert (score("m", "a", "r"), score("m", "a", "r", blur=2)) == (0, 2)
    assert "blur: Blur by this much." in score.__doc__
    with pytest.raises(UsageError, match="--blur must be from 0 to 9, not 10"):
        score("m", "a", "r", blur=10)

    program = typer.Typer(rich_markup_mode=None)
    add_command(program, "score", WithANewOption, lambda **given: print(score(**given)))
    assert CliRunner().invoke(program, "m a --out r --blur 2").output == "2.0\n"
    assert "--blur PIXELS" in CliRunner().invoke(program, "--help").output

    monkeypatch.setattr(stages, "RECORDS", {})

    @stages.flow_of(WithANewOption)
    def blurred(options, stages):
        stages.summary.lines.append(options.blur)

    form = blurred.parameters.properties["blur"]
    assert (form["description"], form["maximum"], form["default"]) == ("Blur by this much.", 9, 0)
    assert blurred.fn("m", "a", out="r", blur=2).lines == [2]


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_has_the_same_options_everywhere(words):
    name = COMMANDS[words][0]
    function = getattr(import_module(f"gabormark.commands.{name}"), name)
    parameters = inspect.signature(function).parameters
    line = typer.main.get_command(app)
    for word in words.split():
        line = line.commands[word]
    assert {each.name for each in line.params} - {"as_json"} == set(parameters)
    if words in FLOWS:
        in_flow = inspect.signature(FLOWS[words].fn).parameters
        assert all(in_flow[name].default == each.default for name, each in parameters.items())


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"every": 0}, "--every must be at least 1, not 0"),
        ({"timeout": float("nan")}, "--timeout must be from"),
        ({"on_change": "ask"}, "--on-change must be keep or rescore, not ask"),
        ({"workers": 1, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_python_callers_are_checked_too(wrong, message):
    with pytest.raises(UsageError, match=message):
        gabormark.score("no.model", "nowhere", "results", **wrong)


def test_text_is_parsed_wherever_it_comes_from():
    assert TrainOptions("labels", "model", scale="0.5,2").scale == (0.5, 2)
    with pytest.raises(UsageError, match="--scale takes two numbers"):
        TrainOptions("labels", "model", scale="big")


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "gabormark", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert "typer" in imported and "prune" in done.stdout
    assert not imported & {"numpy", "dask", "pydantic", "pyarrow", "prefect", "rich"}


def test_windows_is_told_at_once(monkeypatch, capsys):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(SystemExit, match="1"):
        run_program(pytest.fail)
    assert "Run it in WSL" in capsys.readouterr().err
    with pytest.raises(gabormark.GabormarkError, match="cannot run on Windows"):
        gabormark.load("a.model")


def test_a_terminated_training_leaves_nothing(small_sample, tmp_path):
    line = [sys.executable, "-m", "gabormark", "train", small_sample / "train.csv", "--out", "a.model"]
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with servers.running([*line, "--workers", "1"], **options) as process:
        servers.wait_until(lambda: list(tmp_path.glob("gabormark-*/*/")), "the workers to store samples")
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(120) == 143
    assert children and not psutil.wait_procs(children, 30)[1]
    assert {path.name for path in tmp_path.iterdir()} <= {"dask-scratch-space"}  # Dask's own locks


def test_an_output_replaces_only_nothing_or_our_own(anywhere):
    location = f"{anywhere}/folder/page"
    assert page_file(location, "--out") == location
    for replaceable in b"", b"<!doctype html><title>gabormark: Results</title>":
        storage.write_bytes(location, replaceable)
        assert page_file(location, "--out") == location
    storage.write_bytes(location, b"image,landmark,x,y")
    for write in (
        lambda: report("results", location),
        lambda: gabormark.evaluate("a.model", "a.csv", report=location),
        lambda: FLOWS["score"].fn("a.model", "frames", out="results", report=location),
    ):
        with pytest.raises(UsageError, match="is there already, and is not a gabormark page"):
            write()
