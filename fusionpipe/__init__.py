"""Classify white blood cells in microscope images. docs/api.md describes the names that are exported here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.1"

if TYPE_CHECKING:
    from fusionpipe.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the command line starts fast."""
    from importlib.util import find_spec

    if name.startswith("_") or find_spec(f"fusionpipe.{name}"):
        raise AttributeError(name)
    return getattr(import_module("fusionpipe.api"), name)
