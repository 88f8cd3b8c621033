"""Run experiments on a protocol's folds, sharing each selection and each Gram matrix among all that use it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fusionpipe.experiments.protocols.splits import Splits
from fusionpipe.learn.base import scores
from fusionpipe.learn.choices import resolve
from fusionpipe.learn.classifiers.svm import gram_fits
from fusionpipe.learn.folds import Split
from fusionpipe.learn.threads import cores, side_by_side
from fusionpipe.memory import kept_memory
from fusionpipe.model.assembly import Assembler, Experiment, Selected

Advance = Callable[[float], None]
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


class Fold(NamedTuple):
    selected: list[Selected]
    width: int
    fits: list[Fit]  # one for each experiment
    share: float = 1  # of the machine, while it ran


class Evaluator:
    def __init__(self, blocks: Mapping[str, np.ndarray], labels: np.ndarray, splits: Splits, **settings: Any) -> None:
        """`settings` are the `Assembler`'s."""
        self.splits, self.classes = splits, splits.classes(labels)
        self.codes = np.searchsorted(self.classes, labels)
        self.assembler = Assembler(blocks, self.codes, splits.groups, **settings)

    def run(self, experiments: Sequence[Experiment], advance: Advance = lambda _: None) -> list[Outcome]:
        """Score experiments that share one fusion. `advance` is given 1 an experiment in all."""
        (outcomes,) = evaluate([(self, experiments)], advance)
        return outcomes

    def threads(self, experiments: Sequence[Experiment]) -> int:
        """Return how many folds may be fitted at once. Others' classifiers may not bear threads, or start their own."""
        if not all(resolve("classifier", each.classifier).own and "tune" not in each.extras for each in experiments):
            return 1
        rows, held = max(self.splits.pairs, key=lambda pair: len(pair[0]))
        width = sum(matrix.shape[1] for matrix in self.assembler.matrices(experiments[0]))
        pair = np.sort(np.bincount(self.codes[rows]))[-2:].sum()
        products = len(rows) * (len(rows) + len(held)) + pair**2 + 3 * min(width, len(rows)) ** 2
        return max(1, min(cores(), int(self.assembler.memory * 1e9 / 4 / (products + 3 * len(rows) * width))))

    def outcomes(self, experiments: Sequence[Experiment], folds: Iterable[Fold]) -> list[Outcome]:
        pairs = self.splits.pairs
        outcomes = [Outcome(np.full((len(self.codes), len(self.classes)), np.nan, np.float32)) for _ in experiments]
        for index, ((_, held), (selected, width, fits, share)) in enumerate(zip(pairs, folds, strict=True)):
            selecting = share * sum(each.seconds for each in selected)
            for outcome, fit in zip(outcomes, fits, strict=True):
                outcome.scores[held] = fit.scores
                outcome.seconds += share * fit.seconds + selecting
                outcome.selection_seconds += selecting
                outcome.n_features += width / len(pairs)
                _record(outcome, experiments[0], selected, index)
                outcome.curves |= {} if index else {f"mlp/{name}": curve for name, curve in fit.curves.items()}
        return outcomes

    def fold(self, experiments: Sequence[Experiment], pair: Split, step: Callable[[], None]) -> Fold:
        """Fit each experiment on one fold, and call `step` after each."""
        assembler, first, (train, held) = self.assembler, experiments[0], pair
        settings = {"validation": self.splits.validation} if self.splits.validation else {}
        fusion, selected = assembler.fusion(first, train)
        started = time.perf_counter()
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
        return Fold(selected, X.shape[1], fits)


Job = tuple[Evaluator, Sequence[Experiment]]


def evaluate(jobs: Sequence[Job], advance: Advance) -> Generator[list[Outcome], None, None]:
    """Yield each job's outcomes in turn. The folds of several share one queue, so that no core waits for a last one."""
    for threads, alike in groupby(jobs, lambda job: job[0].threads(job[1])):
        with closing(_folds(group := list(alike), threads, advance)) as folds:
            for evaluator, experiments in group:
                yield evaluator.outcomes(experiments, islice(folds, len(evaluator.splits.pairs)))


def _folds(jobs: Sequence[Job], most: int, advance: Advance) -> Generator[Fold, None, None]:
    tasks, ended = [(*job, pair) for job in jobs for pair in job[0].splits.pairs], threading.Event()
    if (threads := min(most, len(tasks))) ** 2 < cores():  # so few would leave more cores idle than one fold does
        threads = 1

    def fit(task: tuple[Evaluator, Sequence[Experiment], Split]) -> Fold:
        evaluator, experiments, pair = task

        def step() -> None:
            if ended.is_set():
                raise CancelledError
            advance(1 / len(evaluator.splits.pairs))

        return evaluator.fold(experiments, pair, step)

    together = 0 if threads == 1 else len(tasks) - (len(tasks) % threads == 1)  # an odd one gets all the cores
    with kept_memory() if together else nullcontext():
        with closing(side_by_side(fit, tasks[:together], threads, ended)) as folds:
            yield from (fold._replace(share=1 / threads) for fold in folds)
        for evaluator, experiments, pair in tasks[together:]:
            if not together:  # selections can still be made side by side
                evaluator.assembler.select(experiments[0], [train for train, _ in evaluator.splits.pairs])
            yield fit((evaluator, experiments, pair))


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
