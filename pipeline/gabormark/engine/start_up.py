"""Starting gabormark's own processes sooner. A program that only imports gabormark is left alone."""

import gc
import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def quicken_imports() -> None:
    sys.meta_path.insert(0, _NoPandas)  # PyArrow would import it, and never use it
    gc.set_threshold(10_000)  # imports make many objects, and no garbage
