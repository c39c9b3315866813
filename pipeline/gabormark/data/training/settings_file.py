"""Training settings from a YAML file or a mapping, with the command's options on top."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, is_dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from gabormark.data import storage
from gabormark.data.catalog.catalog import suggest
from gabormark.data.storage import Location
from gabormark.data.yaml_file import read_yaml
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.models.settings import PaperSettings, Settings

GivenSettings = Location | Mapping[str, Any] | Settings | None

_OWN_SETTINGS = {"paper": [field.name for field in fields(PaperSettings)], "auto": ["objects"]}


def read_settings(given: GivenSettings = None, **options: Any) -> Settings:
    """`options` that are not None take the place of the keys of the same names."""
    options = {key: value for key, value in options.items() if value is not None}
    _validate(options, lambda problem: UsageError(f"--{problem.replace('`', '')}"))
    place, document = "The settings", asdict(given) if isinstance(given, Settings) else given
    if isinstance(given, str | os.PathLike):
        place = storage.absolute(given)
        document = read_yaml(place)
    document = {} if document is None else document
    if not isinstance(document, Mapping):
        raise GabormarkError(f"{place} must hold keys and values, such as `folds: 5`.")
    settings = _validate(_as_typed(document) | options, lambda problem: GabormarkError(f"{place}: {problem}"))
    for preset, names in _OWN_SETTINGS.items():
        for name in names if preset != settings.preset else ():
            if getattr(settings, name) != getattr(Settings(), name):
                raise GabormarkError(
                    f"{place}: `{name}` is a setting of the {preset} preset. Add --preset {preset}."
                )
    return settings


def _as_typed(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A key with nothing after it keeps its default, and a `yes` must not pass for the number 1."""
    return {
        key: _as_typed(value)
        if isinstance(value, Mapping)
        else str(value)
        if isinstance(value, bool)
        else value
        for key, value in keys.items()
        if value is not None
    }


def _validate(keys: dict[str, Any], error_for: Callable[[str], GabormarkError]) -> Settings:
    try:
        return TypeAdapter(Settings).validate_python(keys)
    except ValidationError as error:
        raise error_for(_explain(error.errors()[0])) from None


def _explain(detail: ErrorDetails) -> str:
    section, path = Settings(), []
    for key in map(str, detail["loc"]):
        if not is_dataclass(section):
            break
        path.append(key)
        known = [field.name for field in fields(section)]
        if key not in known:
            return f"`{'.'.join(path)}` is not a setting. {suggest(key, known)}"
        section = getattr(section, key)
    if detail["type"] == "value_error":
        return ".".join([*path, detail["msg"].removeprefix("Value error, ")]) + "."
    if is_dataclass(section):
        return f"`{'.'.join(path)}` is a section. Write its keys on the lines below it, indented."
    return f"`{'.'.join(path)}`: {detail['msg']}, not {detail['input']!r}."
