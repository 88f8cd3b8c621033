"""How an option is declared, checked and read."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar, cast

from fusionpipe.errors import InputError, choose, unknown
from fusionpipe.specs import PathLike

Result = TypeVar("Result")
Names = str | Sequence[str]  # a list, or one string with commas


def option(default: Any, text: str, kind: type = str, least: float = 0, choices: Sequence[str] = ()) -> Any:
    return field(default=default, metadata={"help": text, "kind": kind, "least": least, "choices": choices})


def split(names: PathLike | Sequence[PathLike] | None) -> list[str]:
    """Return the distinct items of a list option."""
    items = names if isinstance(names, list | tuple) else str(names or "").split(",")
    return list(dict.fromkeys(item for item in (str(item).strip() for item in items) if item))


def as_list(given: Any) -> list[Any]:
    """Return the items of an option that takes objects, leaving its texts unsplit."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None or given == "" else [given]


def pairs(name: str, given: Names | None, example: str) -> dict[str, str]:
    """Read an option of the form A=B,C=D."""
    matches = [re.fullmatch(r"(.+?)\s*=\s*(.+)", item) for item in split(given)]
    if not all(matches):
        raise InputError(f"{name}={given} is not of the form {name}={example}.")
    return {match[1]: match[2] for match in matches if match}


def numbers(name: str, given: object, kind: Callable[[str], Result], least: float = 0) -> list[Result]:
    """Read a number or a list of numbers."""
    items = map(str, given) if isinstance(given, list | tuple) else str(given).split(",")
    try:
        values: list[Any] = [kind(item) for item in items]
        if all(least <= value < 2**32 for value in values):
            return values
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a number"
    raise InputError(f"{name}={','.join(split(cast(Names, given)))} must be {wanted}, at least {least:g}.")


def sizes(name: str, given: Any) -> list[int | Literal["auto"]]:
    """Read a list of numbers of features to keep, any of which may be auto."""
    return ["auto" if item.lower() == "auto" else numbers(name, item, int, 1)[0] for item in split(given)]


def _check_shape(name: str, value: object, takes_list: bool) -> None:
    for item in value if takes_list and isinstance(value, list | tuple) else [value]:
        if isinstance(item, bool | Iterable) and not (isinstance(item, str) or hasattr(item, "fit")):
            wanted = "text or a number, or a list of those" if takes_list else "one value, as text or a number"
            raise InputError(f"{name}={value!r} is not allowed: {name} takes {wanted}.")


@dataclass(kw_only=True)
class Options:
    given: ClassVar[set[str]]  # the options that were passed, even where they equal the default

    def __new__(cls, **given: Any) -> Self:
        check_names(cls, list(given))
        options = super().__new__(cls)
        vars(options)["given"] = {name for name, value in given.items() if value is not None}
        return options

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """Refuse options that would have no effect."""
        for name in names:
            if name in self.given:
                raise InputError(f"{name}= cannot be used {reason}. Leave it out.")

    def __post_init__(self) -> None:
        for item in fields(self):
            value, rule = getattr(self, item.name), item.metadata
            takes_list = "Sequence" in str(item.type)
            _check_shape(item.name, value, takes_list)
            if value is None or value == "":
                value = item.default
            elif (item.name, value) in (("class_level", "none"), ("group_folders", "none")):
                pass  # drops what the dataset remembers
            elif rule["choices"]:
                value = choose(item.name, str(value), rule["choices"])
            elif rule["kind"] is not str:
                (value,) = numbers(item.name, [value], rule["kind"], rule["least"])
            elif takes_list and (callable(value) or hasattr(value, "fit")):
                value = [value]
            elif hasattr(value, "fit"):
                raise InputError(f"{item.name}= takes text or a path, not a {type(value).__name__} object.")
            elif not isinstance(value, Path | list | tuple):
                value = str(value)
            setattr(self, item.name, value)


def check_names(options: Any, given: Sequence[str]) -> None:
    known = [item.name for item in fields(options)]
    for name in given:
        if name not in known:
            raise unknown("option", name, known)
