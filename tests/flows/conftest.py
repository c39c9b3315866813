import pytest


@pytest.fixture(scope="session")
def few_labels(small_sample):
    return small_sample / "train.csv"


@pytest.fixture(scope="session")
def quick_settings(made_once):
    """A settings file that trains in a second or two."""
    return made_once("quick.yaml", lambda out: out.write_text("{preset: paper, folds: 0}"))
