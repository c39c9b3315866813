"""The manual and --help are true, and the examples in each release's manual still work.

Each page's `sh`, `python` and `sql` blocks run in order, in a folder that holds a small sample. A block
with a `title` is written to that file. `bash` blocks need servers or much time, so they are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import duckdb
import pytest
import typer
from typer.testing import CliRunner

from gabormark.commands.cli import app
from gabormark.commands.options import COMMANDS, OnCluster
from gabormark.commands.score import score
from gabormark.data.catalog.catalog import CATALOG_VARIABLE
from gabormark.data.labels.read import read_labels
from gabormark_flows.cli import app as flows_app
from tests.labels.exports import WRITERS
from tests.quick import LEAST
from tests.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted(ROOT.glob("tests/released/*/manual/*.md"))
PROGRAMS = {"gabormark": typer.main.get_command(app), "gabormark-flows": typer.main.get_command(flows_app)}
FENCED = re.compile(r'^ *```(\w*)(?: title="(.+)")?\n((?s:.*?))^ *```$', re.MULTILINE)
RUN = ("sh", "python", "sql")


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    return [Block(*match) for match in FENCED.findall(page.read_text())]


def prose(page):
    return FENCED.sub("", page.read_text())


def by_name(pages):
    names = [page.name if page in PAGES else f"release {page.parts[-3]} {page.name}" for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


@pytest.fixture(scope="session")
def workshop(made_once, small_sample, ready_model):
    """A reader's folder: the sample, its labels again as a COCO export, and a model."""

    def make(folder):
        shutil.copytree(small_sample, folder)
        shutil.copy(ready_model, folder / "plates.model")
        shutil.copytree(folder / "train", folder / "photos")
        coco = WRITERS["coco"](folder, read_labels(folder / "train.csv"), (320, 240))
        coco.rename(folder / "annotations.json")
        coco.parent.rmdir()
        (folder / "quick.yaml").write_text(str(LEAST))

    return made_once("workshop", make)


def examples(page):
    return tuple(block for block in blocks(page) if block.title or block.language in RUN)


def run_script(script, scheduler):
    """Lines that only call gabormark run in this process, on the tests' cluster, and train briefly."""
    lines = script.replace("\\\n", " ").splitlines()
    if not all(re.fullmatch(r"gabormark [^|&;<>$]+", line) for line in lines):
        done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return
    for line in lines:
        _, *words = shlex.split(line, comments=True)
        if words[0] in COMMANDS and issubclass(COMMANDS[words[0]][1], OnCluster) and "--workers" not in words:
            words += ["--scheduler", scheduler]
        if words[0] in ("train", "tune") and "--settings" not in words:
            words += ["--settings", "quick.yaml"]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, f"{line}\n{done.output}"


# A released page whose examples are still in the manual is not run twice.
@by_name([page for found, page in {examples(page): page for page in RELEASED + PAGES}.items() if found])
def test_the_examples_run(page, workshop, tmp_path, monkeypatch, scheduler):
    monkeypatch.chdir(shutil.copytree(workshop, tmp_path / "reader"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.delenv(CATALOG_VARIABLE, raising=False)
    code = "\n".join(block.text for block in examples(page) if not block.title)
    if re.search("results|@sightings", code) and not re.search(r"score\b.*(results|@sightings)", code):
        score("@plates", "@traffic", "@sightings", scheduler=scheduler)
    names = {"__name__": "example"}
    for language, title, text in examples(page):
        if title:
            Path(title).write_text(text)
        elif language == "sh":
            run_script(text, scheduler)
        elif language == "python":
            exec(compile(text, f"{page.name} example", "exec"), names)
        else:
            duckdb.connect().execute(text).fetchall()


def check_commands(script):
    """Fails if a line names a command, an option, a target or a benchmark that does not exist."""
    for line in script.replace("\\\n", " ").splitlines():
        for piece in re.split(r" (?:&&|\|\|?|>) | &$", line):
            words = [word for word in shlex.split(piece, comments=True) if not re.match(r"[A-Z_]+=", word)]
            match [Path(word).name for word in words[:1]] + words[1:]:
                case [program, *arguments] if program in PROGRAMS:
                    parse(
                        PROGRAMS[program], [word for word in arguments if word != "--help"], "--help" in words
                    )
                case ["make", target, *_]:
                    assert f"\n{target}:" in (ROOT / "Makefile").read_text()
                case ["python", "-m", module, *_] if module.startswith("benchmarks."):
                    path = ROOT / module.replace(".", "/")
                    assert path.with_suffix(".py").exists() or (path / "__main__.py").exists()


def parse(command, arguments, only_help=False):
    while arguments and hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    if not only_help:
        command.make_context(command.name, arguments)


@by_name(RELEASED + PAGES)
def test_the_commands_that_are_not_run_exist(page):
    for block in blocks(page):
        if block.language == "bash":
            check_commands(block.text)


@pytest.mark.parametrize(
    "line", ["gabormark report a --outt b", "A=1 gabormark labels chek a", "make nothing", "gabormark crops"]
)
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(Exception, match=r"outt|chek|nothing|(?i:results)"):
        check_commands(line)


def all_commands(name, command):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from all_commands(f"{name} {word}", inner)


def test_every_commands_help_has_an_example_that_parses():
    for program, top in PROGRAMS.items():
        for name, command in all_commands(program, top):
            example = command.help.partition("Example")[2].partition("\n")[2].partition("\n\n")[0]
            assert name in example, name
            check_commands(example)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@by_name(PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
