"""Keeping a slow import out of gabormark's own processes."""

import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def hide_pandas() -> None:
    """Where it is installed, PyArrow would import it and never use it, at half the cost of a short run."""
    sys.meta_path.insert(0, _NoPandas)
