"""How a record of options is declared, checked, and made into a Python function.

`--help` imports this module, so it uses only the standard library.
"""

import inspect
import math
import os
from annotationlib import Format, get_annotations
from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from inspect import Parameter
from typing import Any, ClassVar, Literal, get_args, get_origin

from gabormark.errors import UsageError

_LENIENT = Format.FORWARDREF  # A record may name a type that would be slow to import.


@dataclass(frozen=True)
class Option:
    """What a field's annotation says beside its type. `parse` reads a value that is given as text."""

    help: str
    metavar: str | None = None
    least: float | None = None
    most: float | None = None
    parse: Callable[[str], Any] | None = None
    negatable: bool = False  # The switch has a --no- form, as any has that is on by default.


class Argument(Option):
    """A field that the command line takes by its position."""


@dataclass(frozen=True)
class Field:
    """One option of one record. `parameter` is how the Python function takes it."""

    parameter: Parameter
    option: Option

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def types(self) -> tuple[Any, ...]:
        """The members of the field's union, or its only type."""
        annotation = self.parameter.annotation
        return (annotation,) if get_origin(annotation) is Literal else get_args(annotation) or (annotation,)

    @property
    def choices(self) -> list[str]:
        return [choice for kind in self.types if get_origin(kind) is Literal for choice in get_args(kind)]

    @property
    def is_location(self) -> bool:
        return os.PathLike[str] in self.types

    @property
    def plain_type(self) -> Any:
        """The type without the objects that only Python can pass, such as a Path or a date."""
        if get_origin(self.parameter.annotation) is list:
            return list[str]
        if str in self.types:
            return str | None if self.parameter.default is None else str
        return self.parameter.annotation

    def checked(self, value: Any) -> Any:
        if value is None:
            return None
        option, choices = self.option, self.choices
        if choices and value not in choices:
            raise UsageError(f"{self.flag} must be {' or '.join(choices)}, not {value}.")
        if option.least is not None and not option.least <= value <= (option.most or math.inf):
            bounds = f"from {option.least} to {option.most:,}" if option.most else f"at least {option.least}"
            raise UsageError(f"{self.flag} must be {bounds}, not {value}.")
        try:
            return option.parse(value) if option.parse and isinstance(value, str) else value
        except ValueError as error:
            raise UsageError(f"{self.flag} takes {error}, not '{value}'.") from None


@dataclass(frozen=True)
class Record:
    """A command's options. Its docstring is the command's help, and ends with an example."""

    prints_json: ClassVar[bool] = False  # The command line then offers --json, for the summary's `to_dict()`.

    def __post_init__(self) -> None:
        for field in fields_of(type(self)):
            object.__setattr__(self, field.name, field.checked(getattr(self, field.name)))

    def exit_status(self, summary: Any) -> int:
        """The exit status of a run that ended with this summary."""
        return 0


def fields_of(record: type) -> tuple[Field, ...]:
    """The positional fields in their order, then the record's own keywords, then those that it shares."""
    declared = [name for base in record.__mro__ for name in get_annotations(base, format=_LENIENT)]
    fields = []
    for parameter in inspect.signature(record, annotation_format=_LENIENT).parameters.values():
        kind, option = get_args(parameter.annotation)
        fields.append(Field(parameter.replace(annotation=kind), option))
    keywords = [field for field in fields if field.parameter.kind is Parameter.KEYWORD_ONLY]
    keywords.sort(key=lambda field: declared.index(field.name))
    return (*fields[: len(fields) - len(keywords)], *keywords)


def help_of(record: type) -> tuple[str, str]:
    """What the command does, and its example."""
    text, _, example = inspect.cleandoc(record.__doc__ or "").partition("\n\nExample:")
    return text, example.strip()


def with_signature(function: Any, parameters: list[Parameter], returns: Any = Parameter.empty) -> Any:
    """Make a function that takes anything show these parameters to help(), Typer and Prefect."""
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def command[**Arguments, Given: Record, Summary](
    record: Callable[Arguments, Given],
) -> Callable[[Callable[[Given], Summary]], Callable[Arguments, Summary]]:
    """Decorate a function of one record, so that it is called with that record's fields."""
    assert isinstance(record, type)

    def decorate(body: Callable[[Given], Summary]) -> Callable[Arguments, Summary]:
        def function(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Summary:
            return body(record(*arguments, **keywords))

        fields = fields_of(record)
        update_wrapper(function, body)
        del function.__wrapped__  # type: ignore[attr-defined]  # Prefect would follow it to the body.
        listed = "\n".join(["Args:", *(f"    {field.name}: {field.option.help}" for field in fields)])
        function.__doc__ = "\n\n".join(filter(None, [help_of(record)[0], inspect.getdoc(body), listed]))
        return with_signature(function, [field.parameter for field in fields], body.__annotations__["return"])

    return decorate
