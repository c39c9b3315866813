"""What a release stored opens whole, and gives the rows that it gave then. `make.py` made the samples."""

import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray

import gabormark

KEYS = {
    "frames": ["source", "frame"],
    "objects": ["source", "frame", "object"],
    "candidates": ["source", "frame", "landmark", "rank"],
}
MODELS = {"plates.model": "results", "two_handed.model": "two_handed_results", "paper.model": "paper_results"}


def rows(results, dataset):
    return pd.read_parquet(f"{results}/{dataset}").sort_values(KEYS[dataset], ignore_index=True)


def assert_same_rows(results, stored):
    """Another kind of processor differs in the last digits, and a later release may add columns."""
    for dataset in KEYS:
        expected = rows(stored, dataset)
        pd.testing.assert_frame_equal(rows(results, dataset)[expected.columns], expected, rtol=0, atol=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_gives_the_rows_that_it_gave(released, model, scheduler):
    gabormark.score(model, "@traffic", "again", each_frame=True, scheduler=scheduler)
    assert len(rows("again", "candidates")) > 100
    assert_same_rows("again", MODELS[model])


def test_a_model_keeps_what_it_says_of_itself(released):
    auto, two_handed, paper = (gabormark.load(model).model for model in MODELS)
    assert auto.identity == rows("results", "frames")["model"][0] and len(auto.fingerprint) == 16
    assert (auto.accuracy.images, auto.accuracy.objects_found, auto.settings.preset) == (30, 1, "auto")
    assert two_handed.two_handed and two_handed.settings.objects.stages == 4
    assert paper.settings.bank.finest_wavelength == 0.5


def test_results_open_and_only_what_is_new_is_added(released, command, scheduler):
    status = json.loads(command("status", "@sightings", "--json").stdout)
    assert (status["frames"], status["failed"], status["objects"], status["pending"]) == (9, 1, 7, 0)
    shutil.copytree("results", "stored")
    assert gabormark.score("@plates", "@traffic", "@sightings", scheduler=scheduler).frames == 0
    assert_same_rows("results", "stored")
    shutil.copy("frames/north/2026-03-02/000000.jpg", "frames/north/2026-03-02/230000.jpg")
    assert gabormark.score("@plates", "@traffic", "@sightings", scheduler=scheduler).frames == 1
    assert len(rows("results", "frames")) == len(rows("stored", "frames")) + 1
    tracked = duckdb.sql(
        "select source from 'results/objects/*.parquet' join 'results/tracks/*.parquet' using (track, source)"
    )
    assert tracked.fetchall() == [("north/2026-03-02/230000.jpg",)]


def test_cubes_hold_the_models_responses_and_can_be_scored(released, scheduler):
    cubes = xarray.open_zarr("cubes.zarr")
    assert cubes.sizes["frame"] == 9 and np.isfinite(cubes.response.values).all()
    gabormark.score("paper.model", "cubes.zarr", "again", scheduler=scheduler)
    pd.testing.assert_frame_equal(
        rows("again", "candidates"), rows("paper_results", "candidates"), rtol=0, atol=0.02
    )
