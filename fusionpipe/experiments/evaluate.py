"""Run experiments on a protocol's folds, sharing each selection and each Gram matrix among all that use it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fusionpipe.experiments.protocols.splits import Splits
from fusionpipe.learn.base import scores
from fusionpipe.learn.choices import resolve
from fusionpipe.learn.classifiers.svm import gram_fits
from fusionpipe.learn.folds import Split
from fusionpipe.learn.threads import cores, side_by_side
from fusionpipe.model.assembly import Assembler, Experiment, Selected

NEVER = -100
REVISION = 1  # raise it when results change, so that finished experiments run again


def revision_of(experiment: Experiment) -> int:
    """Return a number that rises whenever scoring, or one of the experiment's methods, changes."""
    selectors = {resolve("selector", part.selector) for part in experiment.parts}
    methods = [choice.method for choice in (resolve("classifier", experiment.classifier), *selectors)]
    return REVISION + sum(method.revision for method in methods if method)


@dataclass
class Outcome:
    scores: np.ndarray  # a row an image, a column a class; NaN in rows that were never held out
    n_features: float = 0
    seconds: float = 0  # with the shared work that it uses counted in full
    selection_seconds: float = 0
    selected: dict[str, Counter[int]] = field(default_factory=dict)  # how many splits chose each column of a block
    curves: dict[str, list[float]] = field(default_factory=dict)


class Fit(NamedTuple):
    scores: np.ndarray  # of the held-out rows
    seconds: float
    curves: dict[str, list[float]]


Fold = tuple[list[Selected], int, list[Fit]]  # its selections, their width, and each experiment's fit


class Evaluator:
    def __init__(self, blocks: Mapping[str, np.ndarray], labels: np.ndarray, splits: Splits, **settings: Any) -> None:
        """`settings` are the `Assembler`'s."""
        self.splits, self.classes = splits, splits.classes(labels)
        self.codes = np.searchsorted(self.classes, labels)
        self.assembler = Assembler(blocks, self.codes, splits.groups, **settings)

    def run(
        self, experiments: Sequence[Experiment], advance: Callable[[float], None] = lambda _: None
    ) -> list[Outcome]:
        """Score experiments that share one fusion. `advance` is given 1 an experiment in all."""
        assembler, first, pairs = self.assembler, experiments[0], self.splits.pairs
        assembler.select(first, [train for train, _ in pairs], lambda done: advance(done * len(experiments) / 2))
        threads, ended = self._threads(experiments), threading.Event()

        def step() -> None:
            if ended.is_set():
                raise CancelledError
            advance(0.5 / len(pairs))

        def fold(pair: Split) -> Fold:
            return self._fold(experiments, *pair, step)

        together = 0 if threads == 1 else len(pairs) - (len(pairs) % threads == 1)  # an odd one gets all the cores
        folds = side_by_side(fold, pairs[:together], threads, ended) + list(map(fold, pairs[together:]))
        outcomes = [Outcome(np.full((len(self.codes), len(self.classes)), np.nan, np.float32)) for _ in experiments]
        for index, ((_, held), (selected, width, fits)) in enumerate(zip(pairs, folds, strict=True)):
            selecting = sum(each.seconds for each in selected)
            for outcome, fit in zip(outcomes, fits, strict=True):
                outcome.scores[held] = fit.scores
                outcome.seconds += fit.seconds / (threads if index < together else 1) + selecting
                outcome.selection_seconds += selecting
                outcome.n_features += width / len(pairs)
                _record(outcome, first, selected, index)
                outcome.curves |= {} if index else {f"mlp/{name}": curve for name, curve in fit.curves.items()}
        return outcomes

    def _threads(self, experiments: Sequence[Experiment]) -> int:
        """Return how many folds to fit at once. Others' classifiers may not bear threads, or may start their own."""
        if not all(resolve("classifier", each.classifier).own and "tune" not in each.extras for each in experiments):
            return 1
        pairs = self.splits.pairs
        rows, held = max(pairs, key=lambda pair: len(pair[0]))
        width = sum(len(each.mean) for each in self.assembler.fusion(experiments[0], rows)[0].reductions_)
        pair = np.sort(np.bincount(self.codes[rows]))[-2:].sum()
        products = len(rows) * (len(rows) + len(held)) + pair**2 + 4 * min(width, len(rows)) ** 2
        threads = min(cores(), len(pairs), int(self.assembler.memory * 1e9 / 4 / (products + 3 * len(rows) * width)))
        return threads if threads**2 >= cores() else 1  # so few would leave more cores idle than one fold does

    def _fold(
        self, experiments: Sequence[Experiment], train: np.ndarray, held: np.ndarray, step: Callable[[], None]
    ) -> Fold:
        assembler, first, started = self.assembler, experiments[0], time.perf_counter()
        settings = {"validation": self.splits.validation} if self.splits.validation else {}
        fusion, selected = assembler.fusion(first, train)
        X, new = (fusion.join(assembler.matrices(first), rows) for rows in (train, held))
        models = [assembler.classifier(experiment, fusion, **settings) for experiment in experiments]
        grams = [has_fit_parameter(model, "gram") for model in models]
        crosses = [getattr(model, "takes_cross", False) for model in models]
        fused, room = time.perf_counter(), gram_fits(max(len(train), len(held)), assembler.memory)
        gram = X @ X.T if room and any(grams) else None
        multiplied = time.perf_counter()
        products = {"cross": new @ X.T} if room and sum(crosses) > 1 else {}
        crossed, fits = time.perf_counter(), []
        for takes_gram, takes_cross in zip(grams, crosses, strict=True):
            begun = time.perf_counter()
            model = assembler.train(models.pop(0), first, X, train, gram=gram)
            values = np.full((len(held), len(self.classes)), NEVER, np.float32)  # for a class that these rows lack
            values[:, model.classes_] = scores(model, new, **(products if takes_cross else {}))
            shared = fused - started + takes_gram * (multiplied - fused) + takes_cross * (crossed - multiplied)
            fits.append(Fit(values, time.perf_counter() - begun + shared, getattr(model, "curves_", {})))
            step()
        return selected, X.shape[1], fits


def _record(outcome: Outcome, experiment: Experiment, selected: Sequence[Selected], index: int) -> None:
    for selection, found in zip(experiment.selections, selected, strict=True):
        for block, reduction in zip(selection.blocks, found.reductions, strict=True):
            selector, columns = reduction.selector, range(len(reduction.mean))
            if hasattr(selector, "columns_"):
                columns = selector.columns_.tolist()
                listed = experiment.total or len(columns) < selector.n_features_in_
            else:  # auto may keep a block whole in some folds only
                listed = selection.keep == "auto" and hasattr(
                    resolve("selector", selection.selector).estimator, "get_support"
                )
            if listed:
                outcome.selected.setdefault(block, Counter()).update(columns)
        if found.curve:
            outcome.curves[f"aco/{'+'.join(selection.blocks)}/{index + 1}"] = found.curve
