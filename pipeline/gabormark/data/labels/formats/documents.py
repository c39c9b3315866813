"""Label files as text, JSON and XML, within limits, and with errors that name the place."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element

import pydantic_core
from defusedxml import DefusedXmlException, ElementTree
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from gabormark.data import storage
from gabormark.errors import GabormarkError

MAX_BYTES = 300_000_000
MAX_XML_DEPTH = 32


class Parsed(BaseModel):
    """A part of a tool's JSON or YAML. Fields that we have no use for are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


def read_text(location: str) -> str:
    """UTF-8, or the UTF-16 that spreadsheets save."""
    data = _read_limited(location)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GabormarkError(f"{location}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_json(location: str) -> Any:
    """The parser itself refuses more than 200 levels of nesting."""
    try:
        return pydantic_core.from_json(read_text(location))
    except ValueError as error:
        raise GabormarkError(f"{location} cannot be read as JSON: {error}.") from None


def validated[T](model: type[T], value: Any, location: str) -> T:
    try:
        return TypeAdapter(model).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"])) or "the top"
        cause = first["msg"].partition(" or instance of")[0]  # The rest would name a class of ours.
        raise GabormarkError(f"{location}, at {place}: {cause}.") from None


def read_xml(location: str) -> Element:
    depth, file = 0, io.BytesIO(_read_limited(location).lstrip())
    try:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                raise GabormarkError(f"{location} is nested past the limit of {MAX_XML_DEPTH} levels.")
            root = element
    except DefusedXmlException:
        raise GabormarkError(f"{location} declares XML entities, which are not read. Remove them.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise GabormarkError(f"{location} cannot be read as XML: {error}.") from None
    return root


@contextmanager
def at_place(place: str) -> Iterator[None]:
    """Name the place when a value inside is missing or is no number."""
    try:
        yield
    except KeyError as error:
        raise GabormarkError(f"{place}: {error} is missing.") from None
    except (ValueError, TypeError) as error:
        raise GabormarkError(f"{place}: the coordinates cannot be read ({error}).") from None


def _read_limited(location: str) -> bytes:
    if storage.describe(location).size > MAX_BYTES:
        raise GabormarkError(f"{location} is past the limit of {MAX_BYTES // 10**6} MB for a label file.")
    return storage.read_bytes(location)
