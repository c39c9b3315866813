from tests.scoring.conftest import faulty_cluster  # noqa: F401 - a fixture
