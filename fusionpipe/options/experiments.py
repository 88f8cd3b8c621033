"""The options of the stages that score, train and fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, Self

from fusionpipe.cells.views import ENHANCERS, VIEW_NAMES
from fusionpipe.errors import InputError, choose
from fusionpipe.options.base import Names, Options, numbers, option, sizes, split
from fusionpipe.options.images import Data
from fusionpipe.options.methods import Pipeline
from fusionpipe.specs import PathLike, SplitSpec, TrainingSpec

SEARCHES = "all", "forward", "alone"


@dataclass(kw_only=True)
class Scoring(Options):
    protocol: Names | None = option(None, "how to split the images (default: all that apply); `list` shows the names")
    folds: int = option(5, "folds of cross-validation", int, 2)
    shares: str | Sequence[float] = option("80,20", "the holdout's shares: TRAIN,TEST or TRAIN,VALIDATION,TEST")
    test: PathLike | None = option(None, "a second dataset to score on")
    test_labels: PathLike | None = option(None, "the second dataset's label sheet")
    seed: int = option(0, "one seed gives one result", int)

    @property
    def splitting(self) -> SplitSpec:
        shares = numbers("shares", self.shares, float, 1e-6)
        if len(shares) not in (2, 3):
            raise InputError(f"shares={self.shares} must be two or three numbers, as in shares=80,20 or 64,16,20.")
        return SplitSpec(split(self.protocol), self.folds, shares, self.seed)


@dataclass(kw_only=True)
class Repeated(Scoring, Pipeline):
    """The options of scoring, where `seed`, `view` and `enhance` may be lists."""

    seed: int | str | Sequence[int] = option(0, "one seed gives one result; a list gives their mean and spread")  # type: ignore[assignment]
    view: str | Sequence[str] | None = option(None, "cell (the default), frame, cell-plain or box; a list tries each")  # type: ignore[assignment]
    enhance: str | Sequence[str] | None = option(None, "none (the default), clahe or mean-clahe; a list tries each")  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seed = self.seeds[0] if len(self.seeds) == 1 else self.seeds
        for name, known in ("view", VIEW_NAMES), ("enhance", ENHANCERS):
            setattr(self, name, ",".join(choose(name, each, known) for each in split(getattr(self, name))) or None)

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(numbers("seed", self.seed, int))) or [0]

    @property
    def splitting(self) -> SplitSpec:
        return replace(super().splitting, seed=self.seeds[0])

    @property
    def splittings(self) -> list[SplitSpec]:
        return [replace(self.splitting, seed=seed) for seed in self.seeds]

    @property
    def looks(self) -> list[Self]:
        """These options with each one view and enhancement."""
        both = product(split(self.view) or [""], split(self.enhance) or [""])
        return [replace(self, view=view, enhance=enhance) for view, enhance in both]


@dataclass(kw_only=True)
class Classify(Repeated):
    model: PathLike | None = option(None, "score this saved model, or ready, and fit nothing")


@dataclass(kw_only=True)
class Compare(Repeated):
    sizes: str | Sequence[int | str] | None = option(
        None, "features to keep of each block that has no :N: a list, or auto"
    )
    search: str | None = option(
        None, "which fusions to try: all, forward, or alone (each block, and all together)", choices=SEARCHES
    )
    recipe: PathLike | None = option(None, "a TOML file of options and experiments")

    @property
    def kept(self) -> list[int | Literal["auto"] | None]:
        """The sizes to try; None leaves a block whole."""
        return [*sizes("sizes", self.sizes)] or [None]


@dataclass(kw_only=True)
class Fit(Pipeline):
    model: PathLike | None = option(None, "the file to write (default: models/DATASET.fusionpipe)")
    base: PathLike | None = option(None, "adapt this saved model, or ready, to the dataset; a few cells will do")
    experiment: str | None = option(None, "fit this row of the leaderboard, as it was scored: its id, or best")


@dataclass(kw_only=True)
class Train(Scoring, Pipeline):
    features: Names | Any = option(None, "also score the trained network's features fused with these blocks")
    network: str | None = option(None, "the network to train; `list` shows the names")
    schedule: str = option("default", "default, short or paper", choices=("default", "short", "paper"))
    epochs: int | None = option(None, "the most passes over the training images", int, 1)
    batch: int | str | Sequence[int] | None = option(None, "batch size; a list makes a sweep")
    lr: float | str | Sequence[float] | None = option(None, "learning rate; a list makes a sweep")
    adapter: int | None = option(None, "tune only low-rank adapters of this rank, such as 16", int, 1)
    trials: int | None = option(None, "try this many random points of the sweep, not its whole grid", int, 1)
    size: int | None = option(None, "the input's side in pixels", int, 16)
    per_class: int | None = option(None, "images drawn of each class in an epoch", int, 1)
    clahe_below: float | None = option(None, "train again with CLAHE if validation accuracy is under this", float)

    @property
    def training(self) -> TrainingSpec:
        if not self.network:
            raise InputError("Give network=NAME. `list` shows the names.")
        if self.clahe_below and self.clahe_below > 1:
            raise InputError(f"clahe_below={self.clahe_below:g} must be a fraction, as in clahe_below=0.9.")
        same = {name: getattr(self, name) for name in ("schedule", "epochs", "per_class", "trials", "size", "adapter")}
        batches = numbers("batch", self.batch, int, 2) if self.batch else []
        rates = numbers("lr", self.lr, float, 1e-9) if self.lr else []
        return TrainingSpec(str(self.network), batches=batches, rates=rates, clahe_below=self.clahe_below, **same)


@dataclass(kw_only=True)
class Reproduce(Data):
    paper: str | None = option(None, "the paper; `list` shows the names")
    stand_in: Names | None = option(None, "a network, or the paper's set, that cannot be had: MISSING=OTHER,...")
    only: Names | None = option(None, "of a paper that trains networks, train only these")
    weights: Names | None = option(None, "local checkpoints: NAME=FILE,...")
    epochs: int | None = option(None, "shorten every training to this many epochs", int, 1)
    per_class: int | None = option(None, "shorten every epoch to this many images a class", int, 1)
    size: int | None = option(None, "train on inputs of this side, in pixels", int, 16)
    batch: int | None = option(None, "train with this batch size", int, 2)
    lr: float | None = option(None, "train with this learning rate", float, 1e-9)
    clahe_below: float | None = option(
        None, "train again with CLAHE under this validation accuracy; 1 always does", float
    )
    test: PathLike | None = option(None, "a second dataset for external validation")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps")
    seed: int = option(0, "one seed gives one result", int)
