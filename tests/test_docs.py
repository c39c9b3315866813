"""The manual and --help are true.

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

from gabormark.commands.cli import app
from gabormark.commands.score import score
from gabormark.data.catalog.catalog import CATALOG_VARIABLE
from gabormark.data.labels.read import read_labels
from gabormark.sample import write_sample
from gabormark.sample.render import FRAME_SIZE
from gabormark_flows.cli import app as flows_app
from tests.labels.exports import WRITERS
from tests.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture(scope="session")
def workshop(made_once, auto_model):
    """A reader's folder: the sample, its labels again as a COCO export, and a model."""

    def make(folder):
        write_sample(folder, frames=12, train=20, test=8)
        shutil.copy(auto_model, folder / "plates.model")
        shutil.copytree(folder / "train", folder / "photos")
        coco = WRITERS["coco"](folder, read_labels(folder / "train.csv"), FRAME_SIZE)
        coco.rename(folder / "annotations.json")
        coco.parent.rmdir()

    return made_once("workshop", make)


@by_name([page for page in PAGES if any(block.language in RUN for block in blocks(page))])
def test_the_examples_run(page, workshop, tmp_path, monkeypatch, scheduler):
    monkeypatch.chdir(shutil.copytree(workshop, tmp_path / "reader"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.delenv(CATALOG_VARIABLE, raising=False)
    code = "\n".join(block.text for block in blocks(page) if block.language in RUN and not block.title)
    if re.search("results|@sightings", code) and not re.search(r"score\b.*(results|@sightings)", code):
        score("@plates", "@traffic", "@sightings", scheduler=scheduler)
    names = {"__name__": "example"}
    for language, title, text in blocks(page):
        if title:
            Path(title).write_text(text)
        elif language == "sh":
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", text], capture_output=True, text=True)
            assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
        elif language == "python":
            exec(compile(text, f"{page.name} example", "exec"), names)
        elif language == "sql":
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


@by_name(PAGES)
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
