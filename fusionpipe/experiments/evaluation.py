"""One protocol on one set of images: its folds, and its results on disk."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe import __version__
from fusionpipe.cells.views import View
from fusionpipe.console import notice
from fusionpipe.errors import InputError
from fusionpipe.experiments.evaluate import Outcome
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.protocols import make_splits
from fusionpipe.experiments.protocols.splits import Rows, Scored, Splits
from fusionpipe.experiments.results import Details, Predictions, Result, Row, load_result, save_result, set_current
from fusionpipe.experiments.statistics import class_intervals, confusion, summarise
from fusionpipe.files import digest
from fusionpipe.networks.weights import Weights
from fusionpipe.specs import SplitSpec

Settings = dict[str, Any]  # all that decides an experiment's result, apart from its images


@dataclass(frozen=True)
class Evaluation:
    images: ImageSet
    splits: Splits
    seed: int
    data: str  # the key of the training set, which is the same for all of an experiment's protocols

    @cached_property
    def folds(self) -> str:
        """Results with the same key were scored on the same folds of the same images."""
        held_out = [held.tolist() for _, held in self.splits.pairs]
        return digest([self.images.key, self.splits.protocol, self.splits.validation, held_out], 8)

    def finished(self, settings: Settings) -> list[Result]:
        found = [result for scored in self.splits.scored if (result := load_result(self._path(settings, scored)))]
        return found if len(found) == len(self.splits.scored) else []

    def refuse_seen(self, name: str, seen: np.ndarray, weights: Weights | None) -> None:
        """Refuse to score images that a network has trained on."""
        if count := sum(seen[scored.rows].sum() for scored in self.splits.scored if not scored.leaky):
            raise InputError(
                f"{name if weights else f'The network behind {name}'} was trained on {count:,} of the images that "
                f"{self.splits.protocol} would score, or on their copies or groupmates, so the score would be too "
                "high. Score images that it has not seen (protocol=test, or test=OTHER), or fine-tune inside each "
                f"fold: `make train network={weights.network if weights else 'NAME'} protocol=grouped-cv`."
            )

    def save(
        self, settings: Settings, about: dict[str, Any], outcome: Outcome, like: Settings | None = None, **more: Any
    ) -> list[Result]:
        """Save each row of results. `about` names the experiment in them, and `more` goes into their details.

        `like` gives the settings of the experiment that the rows belong to, where those are not their own.
        """
        images, results = self.images, []
        dataset, *other = images.datasets
        classes = self.splits.classes(images.labels)
        notes = ["Synthetic images." if dataset.synthetic else "", about["note"], images.note, *self.splits.notes]
        for scored in self.splits.scored:
            rows = scored.rows
            truth, scores, groups = (
                np.searchsorted(classes, images.labels[rows]),
                outcome.scores[rows],
                images.groups[rows],
            )
            values: Any = about | summarise(truth, scores, groups, self.seed) | {"note": " ".join(filter(None, notes))}
            values |= {
                "dataset": dataset.name,
                "protocol": scored.protocol,
                "test_set": other[0].name if other else scored.test_set,
            }
            values |= {"seconds": round(outcome.seconds, 3), "selection_seconds": round(outcome.selection_seconds, 3)}
            values |= {"n_images": len(rows), "n_groups": len(np.unique(groups)), "n_splits": len(self.splits.pairs)}
            if "n_without_cell" not in about and about["view"] and not dataset.photographs:
                values["n_without_cell"] = int(
                    images.lacks_cell(map(View.newest, about["view"].split(",")))[rows].sum()
                )
            values |= {"experiment": digest([like or settings, self.data], 8), "data": self.data, "folds": self.folds}
            now = f"{datetime.now(UTC):%FT%T.%fZ}"
            row = Row(**values, seed=self.seed, n_features=round(outcome.n_features), finished=now)
            matrix = confusion(truth, scores).tolist()
            right = scores.argmax(1) == truth
            folds = [right[np.isin(rows, held)] for _, held in self.splits.pairs]
            more["by_fold"] = [[len(fold), int(fold.sum())] for fold in folds if len(fold)]
            more["class_bounds"] = class_intervals(truth, scores, groups, self.seed)
            details = Details(
                classes.tolist(), matrix, settings, _versions(), outcome.curves, images.group_names, **more
            )
            predictions = Predictions(np.array(images.paths, object)[rows], groups, truth, scores)
            results.append(save_result(self._path(settings, scored), row, details, predictions))
        return results

    def _path(self, settings: Settings, scored: Scored) -> Path:
        return (
            self.images.datasets[0].results
            / "runs"
            / f"{digest([settings, self.folds, scored.protocol + scored.test_set], 24)}.npz"
        )


def start_evaluation(images: ImageSet, protocol: str, spec: SplitSpec, data: str | None = None) -> Evaluation:
    """Split the images, and record that these folds were the last to be asked for."""
    splits = make_splits(protocol, Rows(images.labels, images.is_test, images.groups, images.datasets[0].sets), spec)
    for note in splits.notes:
        notice(note)
    evaluation = Evaluation(images, splits, spec.seed, data or images.key)
    set_current(images.datasets[0].results, evaluation.data, evaluation.folds)
    return evaluation


@cache
def _versions() -> dict[str, str]:
    libraries = "numpy", "scipy", "scikit-learn", "torch", "timm"
    return {"fusionpipe": __version__} | {name: version(name) for name in libraries}
