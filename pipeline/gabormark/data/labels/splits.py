"""Keeping training and validation apart, where only the names of folders tell them."""

import posixpath
import re
from collections.abc import Sequence

_TRAINING, _VALIDATION, _TEST = (
    re.compile(rf"(^|[/_-])({names})([/_\d-]|$)", re.IGNORECASE)
    for names in ("train|training", "val|valid|validation", "test|testing")
)


def of_split(files: Sequence[str], *, held_out: bool) -> set[str]:
    """The training split's files, or the validation split's if `held_out`. All, if there are no splits."""
    training, validation, test = (
        {file for file in files if split.search(posixpath.dirname(file))}
        for split in (_TRAINING, _VALIDATION, _TEST)
    )
    if not training or not (validation | test) - training:
        return set(files)
    return (validation or test) - training if held_out else training
