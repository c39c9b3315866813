import pytest

from gabormark.data.model_file.container import read_model


@pytest.fixture(scope="session")
def model(ready_model):
    return read_model(str(ready_model))
