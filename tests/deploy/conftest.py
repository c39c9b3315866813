from tests.flows.conftest import few_labels, quick_settings  # noqa: F401
