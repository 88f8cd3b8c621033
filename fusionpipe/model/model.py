"""A fitted pipeline, from images to calibrated probabilities."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from fusionpipe.data.decode import UnreadableImage, as_rgb, decode, top_of
from fusionpipe.data.depth import Scale, find_whites
from fusionpipe.data.layout import class_key
from fusionpipe.errors import InputError, unknown
from fusionpipe.extractors.blocks import Block, finder_for
from fusionpipe.extractors.extract import Extractor
from fusionpipe.learn.base import scores
from fusionpipe.learn.classifiers.adapted import Adapted
from fusionpipe.learn.classifiers.taught import Taught
from fusionpipe.learn.fusion import SerialFusion
from fusionpipe.model.assembly import Assembler, Experiment
from fusionpipe.model.calibration import calibrate
from fusionpipe.model.format import blame_model, read_model, write_model
from fusionpipe.model.novelty import DOUBTED, Head, NearestRow
from fusionpipe.model.ready import read_ready
from fusionpipe.networks.devices import pick_device
from fusionpipe.networks.weights import READY, find_weights
from fusionpipe.specs import PathLike

if TYPE_CHECKING:
    import pandas as pd

NO_CELL, SEVERAL = "no white cell found", "several white cells"
ADAPTED_SHARPNESS = 5.0  # where there are too few cells to calibrate on
Image = PathLike | np.ndarray


class Prediction(NamedTuple):
    path: str
    label: str  # empty where no white cell was found
    chances: Sequence[float | None]
    flag: str
    doubt: float | None = None

    @property
    def cells(self) -> list[Any]:
        return [self.path, self.label, *self.chances, self.flag, self.doubt]


@dataclass
class Model:
    """Labels images. `fusionpipe.load_model` opens one; `classes` are its labels, and `about` says how it was made."""

    blocks: list[Block]
    about: dict[str, Any]
    classes: list[str]
    fusion: SerialFusion
    classifier: Any
    sharpness: float
    novelty: NearestRow | Head
    without_cell: list[str] | None = None  # the labels that an image without a cell may get; version 1 does not say
    scales: Sequence[Scale] = ()  # of the training set's deep files
    prints: Sequence[str] = ()  # a tiny thumbnail of each training image, by which it is known again
    allowed: Sequence[int] = ()  # the classes that it is narrowed to
    device: str = "auto"
    source: str = "The model"
    _kept: dict[str, Any] = field(default_factory=dict, repr=False)  # unpacked weights, and networks once compiled

    @classmethod
    def fit(cls, experiment: Experiment, assembler: Assembler, rows: np.ndarray, **known: Any) -> Self:
        """Fit on `rows`. `known` holds the fields that are not learnt."""
        assert assembler.groups is not None
        fusion, classifier = assembler.fit(experiment, rows)
        novelty = NearestRow(fusion, assembler.matrices(experiment), rows, assembler.groups, assembler.seed)

        def score(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            fusion, classifier = assembler.fit(experiment, train)
            return scores(classifier, fusion.join(assembler.matrices(experiment), held))

        learnt = np.any(list(assembler.learnt.values()), 0) if assembler.learnt else None
        sharpness = calibrate(score, assembler.codes, assembler.groups, rows, assembler.seed, learnt) or 1.0
        return cls(fusion=fusion, classifier=classifier, sharpness=sharpness, novelty=novelty, **known)

    def adapt(self, features: Sequence[np.ndarray], labels: np.ndarray, groups: np.ndarray, seed: int = 0) -> Self:
        """Return this model, corrected by these rows and by any that it was adapted to. Their spelling wins."""
        names = {class_key(name): str(name) for name in [*self.classes, *np.unique(labels)]}
        classes, X, base = list(names.values()), self.fusion.join(features), (self.classifier, self.sharpness)
        codes = np.array([list(names).index(class_key(label)) for label in labels])
        known = self.novelty.known(self.fusion)
        if isinstance(earlier := self.classifier, Taught):
            base, known = (earlier.correction.base, earlier.correction.sharpness), earlier.known
            X, codes, groups = earlier.joined(X, codes, groups)

        def fit(rows: np.ndarray) -> Adapted:
            return Adapted(*base, len(classes)).fit(X[rows], codes[rows])

        rows = np.arange(len(X))
        sharpness = calibrate(lambda train, held: scores(fit(train), X[held]), codes, groups, rows, seed)
        classifier = Taught(fit(rows), sharpness or ADAPTED_SHARPNESS, (X, codes, groups), known)
        novelty = self.novelty.taught(self.fusion, features, rows[: len(labels)])
        return replace(self, classes=classes, classifier=classifier, sharpness=1.0, novelty=novelty)

    def narrowed(self, classes: Sequence[str]) -> Self:
        """Return this model with only these labels to give. A cell that looks like none of them is doubted."""
        keys = list(map(class_key, self.classes))
        for name in classes:
            if class_key(name) not in keys:
                raise unknown("class", name, self.classes)
        return replace(self, allowed=sorted({keys.index(class_key(name)) for name in classes}))

    @property
    def labels(self) -> list[str]:
        return [self.classes[code] for code in self.allowed] or self.classes

    def save(self, path: PathLike) -> None:
        """Write one file that holds all that the predictions depend on."""
        names = "classes", "fusion", "classifier", "sharpness", "novelty", "without_cell", "scales", "prints"
        fitted = {name: getattr(self, name) for name in names}
        write_model(Path(path), self.blocks, self.about | {"classes": self.classes}, fitted)

    @classmethod
    def load(cls, path: PathLike = READY, device: str = "auto") -> Self:
        """Open a file that `fit` wrote, or 'ready'. Its networks run on `device`: auto, cpu, cuda, cuda:N or mps."""
        if str(path).lower() == READY:
            blocks, about, fitted = read_ready(weights := find_weights(READY))
            return cls(blocks, about, **fitted, device=device, source=str(weights.path))
        if not (path := Path(path).expanduser()).is_file():
            raise InputError(f"The model {path} does not exist. `fit` writes one.")
        folder = tempfile.TemporaryDirectory()
        with blame_model(path):
            blocks, about, fitted = read_model(path, Path(folder.name))
            fitted["scales"] = [Scale(float(a), float(b), int(white)) for a, b, white in fitted.get("scales", ())]
            model = cls(blocks, about, **fitted, device=device, source=str(path), _kept={"files": folder})
            agree = len(blocks) == len(model.fusion.reductions_) and about["classes"] == list(map(str, model.classes))
            if not (blocks and agree and about["dataset"]):
                raise ValueError("about.json and model.json disagree")
        return model

    @property
    def finder(self) -> Block:
        return finder_for(block.view for block in self.blocks)

    @property
    def header(self) -> list[str]:
        return ["path", "label", *(f"p_{name}" for name in self.labels), "flag", "doubt"]

    def predict(self, images: Image | Sequence[Image]) -> "pd.DataFrame":
        """Label paths or (height, width, 3) uint8 RGB arrays. Return the columns of `predict`, one row per image."""
        import pandas as pd

        single = isinstance(images, PathLike) or (isinstance(images, np.ndarray) and images.ndim in (2, 3))
        given: list[Any] = list(images) if isinstance(images, Iterable) and not single else [images]
        if wrong := [each for each in given if not isinstance(each, Image)]:
            raise InputError(f"An image must be a path or a uint8 RGB array; got {type(wrong[0]).__name__}.")
        named = [(str(i if isinstance(image, np.ndarray) else image), image) for i, image in enumerate(given)]
        return pd.DataFrame([each.cells for each in self.label(named, strict=True)], columns=self.header)

    def label(
        self, images: Sequence[tuple[str, Any]], advance: Callable[[float], None] = lambda _: None, strict: bool = False
    ) -> list[Prediction]:
        """Label (name, image) pairs. A file that cannot be read is named and left out or, if `strict`, an error."""
        if "extractor" not in self._kept:
            device = pick_device(self.device) if any(block.weights for block in self.blocks) else "cpu"
            self._kept["extractor"] = Extractor([*self.blocks, self.finder], device)
        tops = [None if isinstance(image, np.ndarray) else top_of(Path(image)) for _, image in images]
        items = [(*image, white, strict) for image, white in zip(images, find_whites(tops, self.scales), strict=True)]
        found, counts = list[Prediction](), []
        for batch, features in self._kept["extractor"].stream(items, _read):
            advance(len(batch))
            if batch:
                counts += self.count_cells(features.pop()[:, 0], features).tolist()
                found += self.predictions([name for name, *_ in batch], features)
        without_cell = self._without_cell(found, counts)
        kept = [row for row, each in enumerate(found) if counts[row] or each.label in without_cell]
        labelled = [Prediction(each.path, "", [None] * len(self.labels), NO_CELL) for each in found]
        for row, flag in zip(kept, self.flags([found[row].doubt or 0 for row in kept]), strict=True):
            flags = [flag, SEVERAL if counts[row] > 1 else ""]
            labelled[row] = found[row]._replace(flag="; ".join(filter(None, flags)))
        return labelled

    def flags(self, doubts: Sequence[float]) -> list[str]:
        """Return the flag, or nothing, for each cell of one set."""
        most = self.novelty.most_doubt(doubts)
        return [self.novelty.flag if doubt > most else "" for doubt in doubts]

    def count_cells(self, found: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
        """Return the number of cells that were found in each image, or 0 where the model sees none after all."""
        with blame_model(self.source):
            return np.where(self.novelty.empty(features), 0, found)

    def predictions(self, names: Sequence[str], features: Sequence[np.ndarray]) -> list[Prediction]:
        """Label rows of the model's blocks. `flags` comes later, once the whole set is known."""
        chances, doubts = self.classify(features)
        return [
            Prediction(name, self.labels[own.argmax()], own.tolist(), "", doubt)
            for name, own, doubt in zip(names, chances, doubts.tolist(), strict=True)
        ]

    def classify(self, features: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probability for each of `labels`, and how far its label is to be doubted."""
        with blame_model(self.source):
            values = scores(self.classifier, self.fusion.join(features)).astype(float) * self.sharpness
            if values.shape[1] != len(self.classes) or not np.isfinite(values).all():
                raise ValueError("it does not give a probability for each class")
            allowed = np.array(self.allowed or range(len(self.classes)))
            chances = softmax(values, axis=1)[:, allowed]
            doubts = self.novelty.doubt(self.fusion, features, allowed[chances.argmax(1)], chances.max(1))
            return softmax(values[:, allowed], axis=1), np.maximum(doubts, 1 - chances.sum(1))

    def _without_cell(self, found: list[Prediction], has_cell: list[float]) -> list[str]:
        """A version 1 model expects no cells if it sees the frame, or if most images show none and are familiar."""
        if self.without_cell is not None:
            return self.without_cell
        familiar = sum(not cell and (each.doubt or 0) <= DOUBTED for each, cell in zip(found, has_cell, strict=True))
        return self.classes if not all(b.view.crops for b in self.blocks) or 2 * familiar > len(found) else []


def _read(item: tuple[str, Image, int | None, bool]) -> np.ndarray | str:
    name, image, white, strict = item
    try:
        return as_rgb(image) if isinstance(image, np.ndarray) else decode(Path(image), white)
    except UnreadableImage as error:
        if strict:
            raise UnreadableImage(f"{name}: {error}") from None
        return f"{name} is unreadable and left out: {error}"
