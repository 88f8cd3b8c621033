"""The one way to select, fuse and classify. Scoring and `fit` both go through it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from fusionpipe.errors import InputError
from fusionpipe.extractors.blocks import Keep
from fusionpipe.learn.base import fit_with
from fusionpipe.learn.catalogue import EXTRAS, TOTAL
from fusionpipe.learn.choices import configure, honoured, make_classifier, make_selector, resolve
from fusionpipe.learn.classifiers.stacking import Ridges
from fusionpipe.learn.fusion import Reduction, SerialFusion
from fusionpipe.learn.selectors.sizing import choose_size
from fusionpipe.learn.threads import cores, side_by_side


@dataclass(frozen=True)
class Part:
    """One block of an experiment, and how it is reduced."""

    block: str
    keep: Keep = None
    selector: str = "none"

    def __str__(self) -> str:
        return f"{self.block}:{self.keep}" if self.keep else self.block


class Selection(NamedTuple):
    """One run of a selector, on one block or on several side by side."""

    blocks: tuple[str, ...]
    keep: Keep
    selector: str


class Selected(NamedTuple):
    reductions: list[Reduction]  # one for each block
    seconds: float
    curve: list[float]  # of a search's fitness


@dataclass(frozen=True)
class Experiment:
    parts: tuple[Part, ...]
    classifier: str
    extras: tuple[str, ...] = ()
    note: str = ""
    total: Keep = None  # with it, the parts' selector works on all of them together

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Rebuild the experiment of a stored result, of any release. Its methods must be on the fixed list."""
        try:
            parts = tuple(
                Part(str(each["block"]), _size(each["keep"]), resolve("selector", str(each["selector"])))
                for each in settings["blocks"]
            )
            classifier = resolve("classifier", str(settings["classifier"]))
            # Release 0.1 recorded extras that it ignored.
            extras = honoured(classifier, [extra for extra in sorted(EXTRAS) if extra in settings["extras"]])
            return cls(parts, classifier, extras, str(settings.get("note", "")), _size(settings.get("total")))
        except (KeyError, TypeError):
            raise InputError("That row is not a fusion of blocks with a classifier. Choose another.") from None

    @property
    def settings(self) -> dict[str, Any]:
        """What `from_settings` reads, with a digest of the code of any classes of the user's own."""
        blocks = [{"block": part.block, "keep": part.keep, "selector": str(part.selector)} for part in self.parts]
        methods = [resolve("classifier", self.classifier), *(resolve("selector", each.selector) for each in self.parts)]
        more = {"total": self.total, "code": "".join(dict.fromkeys(method.code for method in methods))}
        named = {"blocks": blocks, "classifier": str(self.classifier), "extras": self.extras, "note": self.note}
        return named | {key: value for key, value in more.items() if value}

    @property
    def about(self) -> dict[str, str]:
        """Its name in a row of results, or in a model."""
        return {"features": self.features, "selector": self.selector, "classifier": str(self.classifier)}

    @property
    def features(self) -> str:
        return ",".join(map(str, self.parts))

    @property
    def selector(self) -> str:
        name = next((str(part.selector) for part in self.parts if part.selector != "none"), "none")
        return f"{name}{TOTAL}{self.total}" if self.total else name

    @property
    def selections(self) -> tuple[Selection, ...]:
        if self.total:
            return (Selection(tuple(part.block for part in self.parts), self.total, self.parts[0].selector),)
        return tuple(Selection((part.block,), part.keep, part.selector) for part in self.parts)

    @property
    def fusion(self) -> tuple[tuple[Selection, ...], bool]:
        """Experiments that agree in this give their classifiers the same matrix."""
        return self.selections, "weigh" in self.extras


def _size(keep: Any) -> Keep:
    if keep is None or keep == "auto" or (type(keep) is int and keep > 0):
        return keep
    raise TypeError(keep)


@dataclass
class Assembler:
    """Fits experiments on any `rows` of labelled blocks. A selection is made once for all that use it."""

    blocks: Mapping[str, np.ndarray]
    codes: np.ndarray  # each row's class
    groups: np.ndarray | None  # what inner folds respect
    seed: int = 0
    memory: float = 3.0
    learnt: Mapping[str, np.ndarray] = field(default_factory=dict)  # the rows that a block's network was trained on
    selected: dict[tuple[Selection, bytes], Selected] = field(default_factory=dict)
    ridges: Ridges = field(default_factory=dict)  # the blocks' own models, in a late fusion

    def select(self, experiment: Experiment, sets: Sequence[np.ndarray]) -> None:
        """Make each of its selections on each set of rows, side by side, unless that was done already."""
        jobs = [
            (one, rows) for one in experiment.selections for rows in sets if (one, rows.tobytes()) not in self.selected
        ]
        if not jobs:
            return
        size = max(sum(self.blocks[block].nbytes for block in one.blocks) for one, _ in jobs)
        threads = max(1, min(cores(), len(jobs), int(self.memory * 1e9 / (4 * size))))

        def run(job: tuple[Selection, np.ndarray]) -> None:
            result = self._select(*job)
            self.selected[job[0], job[1].tobytes()] = result._replace(seconds=result.seconds / threads)

        list(side_by_side(run, jobs, threads))  # even one job, so that a selection does not depend on its company

    def _select(self, selection: Selection, rows: np.ndarray) -> Selected:
        started, blocks = time.perf_counter(), [self.blocks[block] for block in selection.blocks]
        X = blocks[0][rows] if len(blocks) == 1 else np.hstack([block[rows] for block in blocks])
        codes, groups = self.codes[rows], self._groups(rows)

        def selector(keep: int | None) -> Any:
            return None if keep and keep >= X.shape[1] else make_selector(selection.selector, keep, self.seed)

        keep = choose_size(selector, X, codes, groups, self.seed) if selection.keep == "auto" else selection.keep
        reduction = Reduction(selector(keep), X, codes, groups)
        reductions = [reduction] if len(blocks) == 1 else reduction.divide([block.shape[1] for block in blocks])
        return Selected(reductions, time.perf_counter() - started, getattr(reduction.selector, "curve_", []))

    def fusion(self, experiment: Experiment, rows: np.ndarray) -> tuple[SerialFusion, list[Selected]]:
        """Return the fitted fusion, and the selections that it is made of."""
        selections, weigh = experiment.fusion
        self.select(experiment, [rows])
        found = [self.selected[selection, rows.tobytes()] for selection in selections]
        return SerialFusion.of([reduction for each in found for reduction in each.reductions], weigh), found

    def matrices(self, experiment: Experiment) -> list[np.ndarray]:
        return [self.blocks[part.block] for part in experiment.parts]

    def classifier(self, experiment: Experiment, fusion: SerialFusion, **settings: Any) -> Any:
        """Return the classifier, not yet fitted, that knows the fusion's blocks."""
        pairs = [(part, r) for part, r in zip(experiment.parts, fusion.reductions_, strict=True) if len(r.mean)]
        names = tuple("" if hasattr(r.selector, "components_") else part.block for part, r in pairs)
        classifier = make_classifier(experiment.classifier, self.seed, experiment.extras, self.memory)
        return configure(classifier, widths=tuple(len(r.mean) for _, r in pairs), names=names, **settings)

    def train(self, classifier: Any, experiment: Experiment, X: np.ndarray, rows: np.ndarray, **shared: Any) -> Any:
        """Fit a classifier on X, the fusion of `rows`."""
        marks = [self.learnt[part.block][rows] for part in experiment.parts if part.block in self.learnt]
        seen = np.any(marks, 0) if marks else None
        return fit_with(
            classifier, X, self.codes[rows], groups=self._groups(rows), seen=seen, ridges=self.ridges, **shared
        )

    def fit(self, experiment: Experiment, rows: np.ndarray) -> tuple[SerialFusion, Any]:
        fusion = self.fusion(experiment, rows)[0]
        X = fusion.join(self.matrices(experiment), rows)
        return fusion, self.train(self.classifier(experiment, fusion), experiment, X, rows)

    def _groups(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.groups is None else self.groups[rows]
