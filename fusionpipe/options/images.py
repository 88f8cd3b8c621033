"""The options that name a dataset, and the blocks to take from its images."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fusionpipe.cells.views import ENHANCERS, VIEW_NAMES
from fusionpipe.networks.names import full_name
from fusionpipe.options.base import Names, Options, option, pairs, split
from fusionpipe.options.functions import FunctionItem, wrap_functions
from fusionpipe.specs import BlockSpec, DatasetSpec, Hardware, PathLike

GROUP_FOLDERS = ("auto", "yes", "no")


@dataclass(kw_only=True)
class Data(Options):
    dataset: PathLike | Sequence[PathLike] | None = option(
        None, "a known name, a folder or a zip; several are pooled (default: that of the last features run)"
    )
    workspace: PathLike = option(".", "the folder that holds features/, results/ and models/")
    name: str | None = option(None, "the dataset's name in the workspace (default: the folder's)")
    labels: PathLike | None = option(None, "a label sheet: CSV, TSV or XLSX")
    image_column: str | None = option(None, "the sheet's column of images (default: the one whose values name them)")
    label_column: str | None = option(None, "the sheet's column of labels (default: found by its heading)")
    group_column: Names | None = option(None, "the sheet's columns of patients or slides (default: found by heading)")
    label_pattern: str | None = option(None, "a regular expression that finds the class in an image's path")
    group_pattern: str | None = option(None, "a regular expression that finds the patient or slide in an image's path")
    group_folders: str | None = option(
        None, "group by patients' folders: yes, no, or auto (the default) if there are enough", choices=GROUP_FOLDERS
    )
    exclude: Names | None = option(None, "files or folders to leave out, with * for any text: *_old.jpg,rejected")
    class_level: int | None = option(None, "which level of folders names the classes, if several could", int, 1)
    classes: Names | None = option(None, "use only these classes")
    rename: Names | None = option(None, "rename or merge classes: OLD=NEW,...")

    @property
    def data(self) -> DatasetSpec:
        values: Any = {item.name: getattr(self, item.name) for item in fields(Data)}
        values |= {name: split(values[name]) for name in ("group_column", "exclude", "classes")}
        return DatasetSpec(**values | {"rename": pairs("rename", self.rename, "OLD=NEW,...")})


@dataclass(kw_only=True)
class Images(Data):
    view: str | None = option(None, "cell (the default), frame, cell-plain or box", choices=VIEW_NAMES)
    enhance: str | None = option(None, "none (the default), clahe or mean-clahe", choices=tuple(ENHANCERS))
    weights: Names | None = option(None, "local checkpoints: NAME=FILE,...")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps")

    @property
    def blocks(self) -> BlockSpec:
        given = pairs("weights", self.weights, "NAME=FILE")
        files = {full_name(name): Path(file).expanduser() for name, file in given.items()}
        features = getattr(self, "features", None)
        own = [item.function for item in features if isinstance(item, FunctionItem)] if type(features) is list else []
        settings = self._set("view", "enhance", "precision", "turns", "size")
        return BlockSpec(split(features), weights=files, functions={each.label: each for each in own}, **settings)

    @property
    def hardware(self) -> Hardware:
        return Hardware(**self._set("device", "scheduler", "memory"))

    def _set(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name, None))}


@dataclass(kw_only=True)
class Features(Images):
    features: Names | Any = option(  # in Python, functions too
        None, "blocks, each NAME[@LAYER][:N] or FILE.py:FUNCTION[:N]; or all"
    )
    precision: str | None = option(None, "fast (16 bits where safe; the default) or fp32", choices=("fast", "fp32"))
    turns: int | None = option(None, "average each network over 1 to 8 flips and turns", int, 1)
    size: int | None = option(None, "the side of the networks' input, in pixels (default: by the view)", int, 16)
    scheduler: str | None = option(None, "the address of a Dask scheduler to spread the work over")

    def __post_init__(self) -> None:
        self.features = wrap_functions(self.features)
        super().__post_init__()


@dataclass(kw_only=True)
class Export(Features):
    out: PathLike | None = option(None, "a .csv, .npz or .mat file (default: results/DATASET/features.csv)")


@dataclass(kw_only=True)
class List(Options):
    workspace: PathLike = option(".", "the folder that holds features/, results/ and models/")
