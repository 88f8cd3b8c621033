"""Study one finished run more closely: its named features, its learning curve and its calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from fusionpipe.console import notice, progress
from fusionpipe.data import feature_tables
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError
from fusionpipe.experiments.evaluate import Evaluator
from fusionpipe.experiments.protocols.splits import Splits
from fusionpipe.experiments.refit import experiment_of
from fusionpipe.experiments.results import Predictions, Result, source_of
from fusionpipe.experiments.seen import SEEN_COLUMN
from fusionpipe.experiments.statistics import summarise
from fusionpipe.files import digest, file_digest, read_cache, write_json
from fusionpipe.learn.catalogue import CLASSIFIERS, method_of
from fusionpipe.learn.folds import assign_parts, k_folds
from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.selectors.relevance import class_sums, relevance
from fusionpipe.model.assembly import Experiment
from fusionpipe.model.calibration import sharpness
from fusionpipe.store.features import intact, read_columns, read_rows

REVISION = 1
SHARES = 1, 1, 2, 4  # of a fold's training groups; the learning curve takes the first one, two and three
ENOUGH = 1000  # held-out images for a learning curve
AS_GIVEN, SCALED = "as given", "after temperature scaling"
Blocks = dict[str, tuple[np.ndarray, list[str]]]  # by label: the scored images' values, and the columns' names


@dataclass
class Study:
    features: list[list[Any]] = field(default_factory=list)  # block, name, variance explained, class where highest
    learning: list[list[Any]] = field(default_factory=list)  # training images, accuracy, low, high
    calibration: dict[str, list[list[Any]]] = field(default_factory=dict)  # images, confidence and accuracy of bins
    whole: bool = False  # there is nothing left to find out


Studies = Mapping[Path, Study]  # by the run's file


def named_blocks(run: Result) -> list[str]:
    return [block["block"] for block in run.details.settings.get("blocks", []) if "weights" not in source_of(block)]


def known_study(run: Result) -> Study | None:
    record = read_cache(_path(run))
    return Study(**record["study"]) if record.get("seal") == digest([REVISION, record.get("study")]) else None


def study(run: Result, dataset: Dataset, crossed: bool, memory: float, known: Sequence[Experiment] = ()) -> Study:
    """Study a run, once. `crossed` says that it is of grouped cross-validation, whose folds can be used again."""
    if (found := known_study(run)) and found.whole:
        return found
    images = run.predictions()
    blocks = read_blocks(run, dataset, images.paths.tolist())
    found = Study(_features(run, images, blocks), [], _calibration(run, images, crossed), bool(blocks))
    if blocks and crossed:
        try:
            found.learning = _learning(experiment_of(run, known), run, images, blocks, memory)
        except InputError as error:
            notice(f"The report has no learning curve. {error}")
            found.whole = False
    return _keep(run, found)


def study_features(run: Result, dataset: Dataset) -> Study:
    """Study only a run's named features."""
    if (found := known_study(run)) and found.features:
        return found
    images = run.predictions()
    return _keep(run, Study(_features(run, images, read_blocks(run, dataset, images.paths.tolist()))))


def _path(run: Result) -> Path:
    return run.path.parents[1] / ".studies" / f"{run.path.stem}.json"


def _keep(run: Result, found: Study) -> Study:
    if found != known_study(run):
        write_json(_path(run), {"study": vars(found), "seal": digest([REVISION, vars(found)])})
    return found


def read_blocks(run: Result, dataset: Dataset, paths: list[str]) -> Blocks:
    """Return a run's blocks for some of its images, or none if any is gone or has changed."""
    blocks, stores = {}, (dataset.stores / name for name in run.details.stores)
    for block in [] if run.row.test_set else run.details.settings.get("blocks", []):
        label, source = block["block"], source_of(block)
        if "table" not in source:
            if not ((store := next(stores, None)) and intact(store)):
                return {}
            blocks[label] = read_rows(store, paths), read_columns(store)
            continue
        table = Path(label).expanduser()
        if not (table.is_file() and file_digest(table) == source["table"] and set(paths) <= set(dataset.paths)):
            return {}
        needed = np.zeros(len(dataset.paths), bool)
        values, columns = feature_tables.read_features(table, dataset.paths, needed, dataset.named_columns)
        rows, kept = {path: row for row, path in enumerate(dataset.paths)}, np.array(columns) != SEEN_COLUMN
        blocks[label] = values[[rows[path] for path in paths]][:, kept], np.array(columns)[kept].tolist()
    return blocks


def _features(run: Result, images: Predictions, blocks: Blocks) -> list[list[Any]]:
    present, codes = np.unique(images.truth, return_inverse=True)
    found = []
    for label in named_blocks(run) if blocks else ():
        values, names = blocks[label]
        Z = standardise(values, *moments(values))
        highest = present[(class_sums(Z, codes, len(present)) / np.bincount(codes)[:, None]).argmax(0)]
        for name, share, code in zip(names, relevance(Z, codes).tolist(), highest, strict=True):
            found.append([label, name, share, run.details.classes[code]])
    return found


def _learning(experiment: Experiment, run: Result, images: Predictions, blocks: Blocks, memory: float) -> list[list]:
    """Train on an eighth, a quarter and a half of each fold's groups, in as many folds as hold out enough images."""
    (_, groups, truth, stored), seed = images, run.row.seed
    folds = k_folds(truth, groups, run.row.n_splits, seed)
    folds = folds[: np.searchsorted(np.cumsum([len(held) for _, held in folds]), ENOUGH) + 1]
    held, points = np.concatenate([held for _, held in folds]), []
    parts = [assign_parts(truth[train], groups[train], SHARES, seed) for train, _ in folds]
    matrices = {label: values for label, (values, _) in blocks.items()}
    with progress("Learning curve", len(SHARES) - 1, transient=True) as advance:
        for most in range(len(SHARES)):
            pairs = [(train[part <= most], out) for (train, out), part in zip(folds, parts, strict=True)]
            if most == len(SHARES) - 1:
                scores = stored
            elif min(np.bincount(truth[train], None, stored.shape[1]).min() for train, _ in pairs) < 3:
                continue
            else:
                evaluator = Evaluator(matrices, truth, Splits("", pairs, [], groups), seed=seed, memory=memory)
                scores = evaluator.run([experiment], advance)[0].scores
            found = summarise(truth[held], scores[held], groups[held])
            size = round(np.mean([len(train) for train, _ in pairs]))
            points.append([size, *(found[f"accuracy{end}"] for end in ("", "_low", "_high"))])
    return points if len(points) > 1 else []


def _calibration(run: Result, images: Predictions, crossed: bool) -> dict[str, list[list[Any]]]:
    """Votes are no probabilities, so they are shown only as `fit` scales them, learnt on the other groups."""
    _, groups, truth, scores = images
    kinds = {AS_GIVEN: softmax(scores, 1).max(1)} if _has_probabilities(run, scores) else {}
    if crossed and len(halves := k_folds(truth, groups, 2, 0)) == 2:
        scaled = np.empty(len(truth))
        for train, held in halves:
            scaled[held] = softmax(scores[held] * sharpness(scores[train], truth[train]), 1).max(1)
        kinds[SCALED] = scaled
    return {kind: _reliability(confidence, run.right()) for kind, confidence in kinds.items()}


def _has_probabilities(run: Result, scores: np.ndarray) -> bool:
    """A network's scores are logits. A tuned SVM's look like log probabilities, but are only a softmax of its votes."""
    if "blocks" not in run.details.settings:
        return True
    if "tune" in run.row.extras.split(","):
        method = method_of(run.row.classifier, CLASSIFIERS)
        return method is not None and hasattr(method.kind, "predict_proba")
    return np.allclose(np.exp(scores[:100].clip(max=1)).sum(1), 1, atol=1e-3)


def _reliability(confidence: np.ndarray, right: np.ndarray) -> list[list[Any]]:
    """Return the images, mean confidence and accuracy in each tenth of the scale that has any."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    members = (bins == number for number in np.unique(bins))
    return [[int(rows.sum()), float(confidence[rows].mean()), float(right[rows].mean())] for rows in members]
