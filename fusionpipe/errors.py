"""Faults in the user's input, which the command line reports in one message with exit status 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is at fault. The message gives the cause and the fix."""


def unknown(what: str, given: str, known: Iterable[str]) -> InputError:
    """Build the error for a wrong name, with the nearest right one."""
    names = list(known)
    nearest = get_close_matches(given.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    choices = f" Choose from: {', '.join(names)}." if len(names) <= 40 else " `fusionpipe list` shows the names."
    return InputError(f"Unknown {what} '{given}'.{hint}{choices}")


def choose(what: str, given: str, known: Iterable[str]) -> str:
    """Return the known name that `given` spells, in any letter case."""
    names = list(known)
    for name in names:
        if name.lower() == given.strip().lower():
            return name
    raise unknown(what, given, names)


def check_format(file: object, found: int, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    if found > newest:
        raise InputError(
            f"{file} has format version {found}, and this release reads up to {newest}. Upgrade fusionpipe."
        )
