"""Score a model that is already fitted against a dataset's labels."""

import time

import numpy as np

from fusionpipe.console import notice, progress, some
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.layout import class_key
from fusionpipe.errors import InputError
from fusionpipe.experiments.evaluate import NEVER, Outcome
from fusionpipe.experiments.evaluation import Evaluation
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.protocols.splits import Scored, Splits
from fusionpipe.experiments.results import Result, set_current
from fusionpipe.experiments.seen import fitted_on
from fusionpipe.model.model import NO_CELL, Model
from fusionpipe.model.novelty import NearestRow

MOST_LEARNT = 0.05  # where a network has seen more of a set, some of the rest may be copies that went unnoticed


def score_model(model: Model, name: str, key: str, dataset: Dataset, seed: int) -> list[Result]:
    """Score the test split, or every labelled image if there is none. An image that gets no label is an error."""
    images, notes = ImageSet.of(dataset), []
    spelling = {class_key(label): str(label) for label in np.unique(images.labels)}
    called = [spelling.get(class_key(label), label) for label in model.labels]
    wanted = (images.labels != "") & (images.is_test if images.is_test.any() else True)
    if not (scored := wanted & np.isin(images.labels, called)).any():
        raise InputError(
            f"{name} gives the labels {some(model.labels, 20)}, and no image to be scored has one. "
            "Match them with rename=OLD=NEW,..."
        )
    if unknown := np.unique(images.labels[wanted & ~scored]).tolist():
        hint = "classes= leaves them out" if model.allowed else "rename= matches classes"
        notes.append(f"{name} cannot give {some(unknown, 20)}, so those are not scored; {hint}.")
    seen = np.zeros(len(scored), bool)
    if model.prints:
        seen = scored & images.with_groupmates(fitted_on(images.sources[0], model.prints))
    seen |= (learnt := scored & np.any([images.seen_by(b.weights) for b in model.blocks], 0))
    if learnt.sum() > MOST_LEARNT * scored.sum() or not len(rows := np.flatnonzero(scored & ~seen)):
        raise InputError(
            f"{name} was trained on {seen.sum():,} of these images, or on their copies or groupmates, so the score "
            "would be too high. Score images that it has not seen."
        )
    if seen.any():
        notes.append(f"{seen.sum():,} images are left out: {name} was fitted on them, their copies or groupmates.")
    splits = Splits("test", [(rows[:0], rows)], [Scored("test", rows)], None, notes, known=(*called, NO_CELL))
    evaluation, settings = Evaluation(images, splits, seed, images.key), {"model": key, "classes": called, "seed": seed}
    for note in notes:
        notice(note)
    set_current(dataset.results, evaluation.data, evaluation.folds)
    return evaluation.finished(settings) or _score(model, name, called, evaluation, settings)


def _score(model: Model, name: str, called: list[str], evaluation: Evaluation, settings: dict) -> list[Result]:
    dataset, rows, started = evaluation.images.datasets[0], evaluation.splits.scored[0].rows, time.perf_counter()
    with progress("Predicting", len(rows)) as advance:
        found = model.label([(dataset.paths[row], dataset.root / dataset.paths[row]) for row in rows], advance, True)
    # A version 1 model has no prints, but each of its reference rows lies at no distance from a training image.
    if not model.prints and isinstance(model.novelty, NearestRow) and any((e.doubt or 1) < 1e-3 for e in found):
        raise InputError(f"{name} was trained on some of these images. Score images that it has not seen.")
    chances = [[*each.chances, 0] if each.label else [*[0] * len(called), 1] for each in found]
    scores = np.full((len(dataset.paths), len(called) + 1), np.nan, np.float32)
    scores[rows] = np.log(np.maximum(np.array(chances, float), np.exp(NEVER)))[:, np.argsort([*called, NO_CELL])]
    view, width = model.blocks[-1].view, sum(len(each.mean) for each in model.fusion.reductions_)
    about = {"features": model.about["features"], "selector": model.about["selector"], "classifier": f"model {name}"}
    about |= {"view": view.name, "enhance": view.enhance, "extras": "", "note": ""}
    about["n_without_cell"] = sum(not each.label for each in found)
    return evaluation.save(settings, about, Outcome(scores, width, time.perf_counter() - started))
