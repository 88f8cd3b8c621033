"""Finished experiments, one immutable file each. The spreadsheets and the report are made from these."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice
from fusionpipe.errors import check_format
from fusionpipe.files import atomic, read_cache, write_json

FORMAT = 1
MEMBERS = {"record", "paths", "groups", "truth", "scores"}


@dataclass
class Run:
    """One row of results, with the predictions behind it."""

    path: Path
    row: dict[str, Any]
    details: dict[str, Any]  # classes, confusion, settings, selected features and curves

    @cached_property
    def images(self) -> dict[str, np.ndarray]:
        """The scored images' `paths`, `groups`, true class numbers (`truth`) and `scores`."""
        with np.load(self.path) as file:
            paths = np.array(json.loads(file["paths"].tobytes()), object)
            return {"paths": paths, **{name: file[name] for name in ("groups", "truth", "scores")}}

    @property
    def right(self) -> np.ndarray:
        with np.load(self.path) as file:
            return file["scores"].argmax(1) == file["truth"]


def set_current(results: Path, data: str) -> None:
    """Record which version of the data was scored last. Reports put it first, though its runs may be older."""
    write_json(results / ".current.json", {"data": data})


def current(results: Path) -> str | None:
    return read_cache(results / ".current.json").get("data")


def run_path(results: Path, key: str) -> Path:
    return results / "runs" / f"{key}.npz"


def save_run(path: Path, row: dict[str, Any], details: dict[str, Any], paths: list[str], **arrays: np.ndarray) -> Run:
    for name, value in (("record", {"format": FORMAT, "row": row, "details": details}), ("paths", paths)):
        arrays[name] = np.frombuffer(json.dumps(value, default=str).encode(), np.uint8)
    with atomic(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)  # type: ignore[arg-type]
    return Run(path, row, details)


def load_run(path: Path) -> Run | None:
    """Return a run, or None if there is none. A damaged one is set aside, so that it runs again."""
    try:
        with zipfile.ZipFile(path) as file:
            record = json.loads(np.load(io.BytesIO(file.read("record.npy"))).tobytes())
            check_format(path, record["format"], FORMAT)
            if file.testzip() or MEMBERS - {name.removesuffix(".npy") for name in file.namelist()}:
                raise zipfile.BadZipFile
    except FileNotFoundError:
        return None
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError):
        notice(f"{path} is damaged. It is kept as {path.name}.damaged; run its experiment again.")
        path.replace(f"{path}.damaged")
        return None
    return Run(path, record["row"], record["details"])


def load_runs(results: Path) -> list[Run]:
    """Return every run of a dataset, oldest first."""
    runs = filter(None, map(load_run, (results / "runs").glob("*.npz")))
    return sorted(runs, key=lambda run: (run.row["finished"], run.path.name))
