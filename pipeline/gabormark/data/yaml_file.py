"""Reading YAML that users write, safely and with errors that name the place."""

import re
from typing import Any

import yaml

from gabormark.data import storage
from gabormark.errors import GabormarkError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000

_MERGE = "tag:yaml.org,2002:merge"
# Text pasted from a web page has these, and YAML would take them for part of a key.
_NO_BREAK_SPACE = re.compile("(?m)^ *(?:[\\w-]+:)?\N{NO-BREAK SPACE}".encode())


def read_yaml(location: str) -> Any:
    """Plain data from a YAML file. Keys stay as they are typed, so a camera named 01 or no keeps its name."""
    data = storage.read_bytes(location)
    if len(data) > MAX_BYTES:
        raise GabormarkError(f"{location} is past the limit of {MAX_BYTES // 10**6} MB for a YAML file.")
    if space := _NO_BREAK_SPACE.search(data):
        number = data.count(b"\n", 0, space.end()) + 1
        raise GabormarkError(f"{location}, line {number}: it has a no-break space. Type a plain space.")
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise GabormarkError(f"{location}{line}: {error.problem}.{_advice(str(error))}") from None
    except yaml.YAMLError:
        raise GabormarkError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise GabormarkError(f"{location} has an impossible date or number: {error}.") from None


def _advice(problem: str) -> str:
    if "'\\t'" in problem:
        return " Indent with spaces, not tabs."
    if any(sign in problem for sign in ("'@'", "'%'", "alias", "block mapping", "flow mapping")):
        return " Check the indentation, and put quotes around a value that starts with @, %, * or {."
    return ""


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, deep nesting, and aliases that expand past the limit."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        if self._depth >= MAX_DEPTH:
            raise _problem(f"it is nested past the limit of {MAX_DEPTH} levels", mark)
        before = self._values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias of a node that has no size yet is inside that node, and so expands without end.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise _problem(f"it expands past the limit of {MAX_VALUES:,} values", mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    raise _problem(f"{key.value} is given twice", key.start_mark)
                seen.add(key.value)
                key.tag = self.DEFAULT_SCALAR_TAG
        return node

    def construct_yaml_int(self, node: Any) -> int:
        """YAML 1.1 would read 040 as octal."""
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)
