"""Finished experiments, one immutable file each. The spreadsheets and the report are made from these."""

import json
import math
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusionpipe.console import notice
from fusionpipe.errors import InputError, check_format
from fusionpipe.experiments.protocols import PROTOCOLS
from fusionpipe.experiments.shapes import fits
from fusionpipe.experiments.statistics import RATES
from fusionpipe.files import atomic, read_cache, write_json

FORMAT = 1
ASKED = ".current.json"
IN_FOLDS = "-tuned-in-folds"  # ends the label of a row's last block, if that is another network in each fold
STATISTICS = 2  # 1 had narrower intervals, and an `lda` that was never shrunk


@dataclass(frozen=True, kw_only=True)
class Row:
    """A line of results.csv."""

    dataset: str
    features: str
    selector: str = "none"
    classifier: str
    protocol: str
    view: str
    enhance: str
    seed: int
    n_features: float
    accuracy: float
    accuracy_low: float | None
    accuracy_high: float | None
    balanced_accuracy: float
    balanced_accuracy_low: float | None
    balanced_accuracy_high: float | None
    macro_f1: float
    macro_f1_low: float | None
    macro_f1_high: float | None
    auc: float | None
    one_vs_rest_accuracy: float
    seconds: float
    selection_seconds: float
    n_images: int
    n_groups: int
    n_splits: int
    test_set: str
    extras: str
    note: str
    experiment: str
    data: str
    folds: str
    finished: str
    n_without_cell: int | None = None

    @property
    def scored_by(self) -> str:
        return f"{self.protocol} on {self.test_set}" if self.test_set else self.protocol

    @property
    def honest(self) -> bool:
        return self.protocol in PROTOCOLS and PROTOCOLS[self.protocol].honest


@dataclass(frozen=True)
class Details:
    classes: list[str]
    confusion: list[list[int]]
    settings: dict[str, Any]
    versions: dict[str, str]
    curves: dict[str, list[float]]
    group_names: list[str] = field(default_factory=list)
    selected: dict[str, dict[str, int]] = field(default_factory=dict)  # by block and column: the folds that chose it
    stores: list[str] = field(default_factory=list)
    by_fold: list[list[int]] = field(default_factory=list)  # each fold's images, and how many of them were right
    class_bounds: dict[str, list[list[float]]] = field(default_factory=dict)  # by rate and class: low and high
    weights: list[str] = field(default_factory=list)  # the rest is of trained networks
    validation_accuracy: float = 0
    device: str = ""


class Predictions(NamedTuple):
    paths: np.ndarray
    groups: np.ndarray
    truth: np.ndarray  # class numbers
    scores: np.ndarray


@dataclass(frozen=True)
class Result:
    """One row of results, with the predictions behind it, which are read each time that they are asked for."""

    path: Path
    row: Row
    details: Details
    statistics: int = STATISTICS
    marks: bytes = field(default=b"", repr=False)  # a bit an image: whether it was right
    superseded: str = ""  # its tables and functions that have been scored in another version since

    def predictions(self) -> Predictions:
        with np.load(self.path) as file:
            paths = np.array(json.loads(file["paths"].tobytes()), object)
            return Predictions(paths, file["groups"], file["truth"], file["scores"])

    def right(self) -> np.ndarray:
        return np.unpackbits(np.frombuffer(self.marks, np.uint8), count=self.row.n_images).astype(bool)

    def groups(self) -> np.ndarray:
        with np.load(self.path) as file:
            return file["groups"]


def _marks(truth: np.ndarray, scores: np.ndarray) -> bytes:
    return np.packbits(scores.argmax(1) == truth).tobytes()


def source_of(block: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe and width of one of the `blocks` in a run's settings."""
    return source if isinstance(source := block.get("source"), dict) else {}


def set_current(results: Path, data: str, folds: str = "") -> None:
    """Record which version of the data, and which folds, were asked for last. Their runs may be older than others."""
    asked = _asked(results)
    earlier = [key for key in asked.get("folds", []) if key != folds]
    write_json(
        results / ASKED, (asked if asked.get("data") == data else {}) | {"data": data, "folds": [*earlier, folds]}
    )


def set_versions(results: Path, sources: dict[str, dict[str, Any]]) -> None:
    """Record which version of each of the user's tables and functions was asked for last."""
    if versions := _versions(sources):
        asked = _asked(results)
        write_json(results / ASKED, asked | {"versions": asked.get("versions", {}) | versions})


def _versions(sources: dict[str, dict[str, Any]]) -> dict[str, str]:
    keys = {label: own.get("table") or own.get("function") for label, own in sources.items()}
    return {label: f"{key} {sources[label].get('width')}" for label, key in keys.items() if key}


def current(results: Path) -> str | None:
    return _asked(results).get("data")


def _asked(results: Path) -> dict[str, Any]:
    asked = read_cache(results / ASKED)
    sound = fits(asked.get("folds", []), list[str]) and fits(asked.get("versions", {}), dict[str, str])
    return asked if sound and fits(asked.get("data"), str) else {}


def save_result(path: Path, row: Row, details: Details, predictions: Predictions) -> Result:
    arrays = predictions._asdict()
    record = {"format": FORMAT, "statistics": STATISTICS, "row": vars(row), "details": vars(details)}
    for name, value in (("record", record), ("paths", list(predictions.paths))):
        arrays[name] = np.frombuffer(json.dumps(value, default=str).encode(), np.uint8)
    with atomic(path) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)
    return Result(path, row, details, marks=_marks(predictions.truth, predictions.scores))


def load_result(path: Path) -> Result | None:
    """Return a run, or None if there is none. One that is damaged or wrongly edited is set aside, and runs again."""
    try:
        with path.open("rb") as stream, np.load(stream) as file:  # reading a member checks its CRC
            record = json.loads((arrays := dict(file))["record"].tobytes())
            check_format(path, record["format"], FORMAT)
            result = Result(path, Row(**record["row"]), Details(**record["details"]), record.get("statistics", 1))
            if not (fits(result, Result) and _agree(result.row, result.details, arrays)):
                raise ValueError
    except FileNotFoundError:
        return None
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError, TypeError):
        notice(f"{path} is damaged. It is kept as {path.name}.damaged; run its experiment again.")
        path.replace(f"{path}.damaged")
        return None
    return replace(result, marks=_marks(arrays["truth"], arrays["scores"]))


def _agree(row: Row, details: Details, arrays: Any) -> bool:
    """Say whether a record is that of the predictions beside it."""
    paths, blocks = json.loads(arrays["paths"].tobytes()), details.settings.get("blocks", [])
    truth, scores, classes = arrays["truth"], arrays["scores"], len(details.classes)
    return (
        isinstance(paths, list)
        and set(map(type, paths)) == {str}
        and truth.shape == arrays["groups"].shape == (len(paths),) == (row.n_images,)
        and scores.shape == (len(truth), classes)
        and np.shape(details.confusion) == (classes, classes)
        and np.bincount(truth, minlength=classes).tolist() == [sum(counts) for counts in details.confusion]
        and math.isclose(row.accuracy, np.mean(scores.argmax(1) == truth), abs_tol=1e-6)
        and row.n_splits > 0
        and all(len(fold) == 2 and fold[0] > 0 for fold in details.by_fold)
        and (not details.class_bounds or all(np.shape(details.class_bounds[rate]) == (classes, 2) for rate in RATES))
        and isinstance(blocks, list)
        and all(isinstance(block["block"], str) for block in blocks)
    )


def load_results(results: Path) -> list[Result]:
    """Return every run of a dataset, in the order in which their folds were last asked for, then oldest first."""
    asked, runs = _asked(results), filter(None, map(load_result, (results / "runs").glob("*.npz")))
    places = {key: place for place, key in enumerate(asked.get("folds", []))}
    found = sorted(runs, key=lambda run: (places.get(run.row.folds, -1), run.row.finished, run.path.name))
    used = [_versions({b["block"]: source_of(b) for b in run.details.settings.get("blocks", [])}) for run in found]
    newest = defaultdict[str, dict[str, str]](dict)
    for run, own in zip(found, used, strict=True):
        newest[run.row.data] |= own
    newest[asked.get("data", "")] |= asked.get("versions", {})
    return [
        replace(run, superseded=",".join(label for label in own if own[label] != newest[run.row.data][label]))
        for run, own in zip(found, used, strict=True)
    ]
