"""Classify white blood cells in microscope images. docs/api.md describes the names that are exported here."""

from fusionpipe.numba_cache import ensure_numba_cache as _ensure_numba_cache

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing `typing` would delay the command line's answer to Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from fusionpipe.api import *  # noqa: F403

_ensure_numba_cache()


def __getattr__(name: str) -> "Any":
    """Import the API on first use, so that the command line starts fast."""
    from importlib import import_module
    from importlib.util import find_spec

    if name.startswith("_") or find_spec(f"fusionpipe.{name}"):
        raise AttributeError(name)
    return getattr(import_module("fusionpipe.api"), name)
