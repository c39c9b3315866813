import pytest


@pytest.fixture(scope="session")
def few_labels(made_once):
    """A label file of a dozen small frames, to train on quickly."""
    from gabormark.sample import write_sample

    return (
        made_once("few", lambda out: write_sample(out, frames=1, train=12, test=1, size=(320, 240)))
        / "train.csv"
    )


@pytest.fixture(scope="session")
def quick_settings(made_once):
    """A settings file that trains in a second or two."""
    return made_once("quick.yaml", lambda out: out.write_text("{preset: paper, folds: 0}"))
