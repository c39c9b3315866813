"""Numbers as spreadsheets write them: a whole file shares one decimal mark."""

import re
from collections.abc import Iterable

_BLANK = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
# 1,234 or 1.234: a coordinate either way. 123,456 is not, as no image is that large.
_EITHER = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")


class NumberReader:
    """Reads cells with the decimal mark that the file's other cells show."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        marks = {mark for cell in set(cells) if (mark := _decimal_mark(_plain(cell)))}
        self._mark = marks.pop() if len(marks) == 1 else ""
        self._delimiter = delimiter

    def __call__(self, cell: str) -> float | None:
        """None for a blank. Raises ValueError, with the cause, for anything else that is no number."""
        text = _plain(cell)
        if text.lower() in _BLANK:
            return None
        mark = (
            _decimal_mark(text) or self._mark or ("." if self._delimiter == "," and "," not in text else "")
        )
        if _EITHER.fullmatch(text) and not mark:
            raise ValueError(
                f"'{cell}' may have a decimal mark or a thousands separator. "
                "Save the file with commas between cells, and no thousands separators"
            )
        thousands = "." if mark == "," else ","
        text = re.sub(rf"(?<=\d)[{thousands}](?=\d{{3}}(\D|$))", "", text).replace(mark or ".", ".")
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text):
            raise ValueError(f"'{cell}' is not a number of pixels")
        return float(text)


def _plain(cell: str) -> str:
    return _GROUPING.sub("", cell).replace("\u2212", "-")


def _decimal_mark(text: str) -> str:
    """The decimal mark that this cell proves, if any."""
    at = max(text.rfind("."), text.rfind(","))
    return "" if at < 0 or _EITHER.fullmatch(text) else text[at]
