"""What training needs from its surroundings, so that it knows nothing of files, Dask or Zarr."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import numpy as np

type ReadGrey = Callable[[str], np.ndarray]


class Labelled(Protocol):
    """A labelled image. `points` is (objects, landmarks, 2), NaN where hidden."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def name(self) -> str: ...
    @property
    def location(self) -> str: ...
    @property
    def points(self) -> np.ndarray: ...
    @property
    def group(self) -> str: ...


class Shelf(Protocol):
    """Named arrays that every task can reach. A task that runs again may put its arrays again."""

    def put(self, name: str, array: np.ndarray) -> None: ...
    def get(self, name: str) -> np.ndarray: ...
    def remove(self, folder: str) -> None: ...


class Workspace(Protocol):
    """`shelf` and `read_grey` can be passed to tasks; the workspace itself cannot."""

    @property
    def shelf(self) -> Shelf: ...
    @property
    def read_grey(self) -> ReadGrey: ...

    def map[Result](
        self, function: Callable[..., Result], items: Iterable[Any], *arguments: Any, description: str
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` for each item, in order. Nothing runs until it is iterated."""

    def share(self, value: Any) -> Any:
        """A handle to give `map` as an argument in place of a large value."""

    def reading(self, read_grey: ReadGrey) -> Workspace:
        """The same, but for how it reads images."""


@dataclass(frozen=True)
class MemoryShelf:
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def put(self, name: str, array: np.ndarray) -> None:
        self.arrays[name] = np.array(array)

    def get(self, name: str) -> np.ndarray:
        return self.arrays[name].copy()

    def remove(self, folder: str) -> None:
        for name in [name for name in self.arrays if name.startswith(f"{folder}/")]:
            del self.arrays[name]


@dataclass(frozen=True)
class LocalWorkspace:
    """Runs every task in this process."""

    read_grey: ReadGrey
    shelf: Shelf = field(default_factory=MemoryShelf)

    def map[Result](
        self, function: Callable[..., Result], items: Iterable[Any], *arguments: Any, description: str
    ) -> Iterator[Result]:
        return (function(item, *arguments) for item in items)

    def share(self, value: Any) -> Any:
        return value

    def reading(self, read_grey: ReadGrey) -> LocalWorkspace:
        return replace(self, read_grey=read_grey)
