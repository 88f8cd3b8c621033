"""The model file: a zip of JSON, plain arrays and network weights. Loading it runs no code from it.

docs/models.md describes the format.
"""

import json
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe import __version__
from fusionpipe.cells.views import ENHANCERS, VIEWS, View
from fusionpipe.errors import InputError, check_format
from fusionpipe.extractors.blocks import NETWORK_REVISION, Block
from fusionpipe.extractors.catalogue import HANDCRAFTED
from fusionpipe.files import atomic, file_digest
from fusionpipe.learn.catalogue import CLASSIFIERS, SELECTORS
from fusionpipe.learn.classifiers.adapted import Adapted
from fusionpipe.learn.classifiers.frozen import FrozenLinear, FrozenSVC, FrozenTrees, freeze
from fusionpipe.learn.classifiers.taught import Taught
from fusionpipe.learn.classifiers.tuned import Tuned
from fusionpipe.learn.classifiers.wrapped import WrappedClassifier
from fusionpipe.learn.fusion import Kept, Reduction, SerialFusion
from fusionpipe.model.novelty import Head, NearestRow
from fusionpipe.model.version1 import UPGRADES, StackWithFallback
from fusionpipe.networks.published import Config
from fusionpipe.networks.weights import Weights, training_record

FORMAT, WITHOUT_EXAMPLES = 3, 2  # version 3 adds `Taught`
# The only classes that a file can name. Their names and fitted attributes are part of the format.
SAVED = Reduction, SerialFusion, Kept, Tuned, Adapted, FrozenLinear, FrozenSVC, FrozenTrees, NearestRow, Head
KINDS = {kind.__name__: kind for kind in (*SAVED, Taught, StackWithFallback)}
METHODS = {m.source.rpartition(".")[2]: m for m in [*SELECTORS.values(), *CLASSIFIERS.values()] if m and m.own}
State = dict[str, Any]


def write_model(path: Path, blocks: Sequence[Block], about: State, fitted: State) -> None:
    """Write the blocks with their weights, `about` as plain JSON, and the `fitted` objects."""
    from fusionpipe.learn.selectors.wrapped import WrappedSelector

    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                name = f"arrays/{len(archive.namelist())}.npy"
                with archive.open(name, "w", force_zip64=True) as stream:
                    np.save(stream, value, allow_pickle=False)
                return {"$array": name}
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, WrappedSelector):
                return Kept(value.columns_, value.n_features_in_)
            if isinstance(value, WrappedClassifier):
                return freeze(value) if hasattr(value, "estimator_") else None
            if (name := type(value).__name__) not in KINDS | METHODS or _kind(name) is not type(value):
                raise TypeError(f"{type(value)} cannot be saved. Keep fitted state in arrays, numbers, text and lists.")
            return {"$object": type(value).__name__, "state": vars(value)}

        archive.writestr("model.json", json.dumps(fitted, default=encode))
        version = FORMAT if isinstance(fitted["classifier"], Taught) else WITHOUT_EXAMPLES
        header = {"format": version, "fusionpipe": __version__, **about, "blocks": list(map(_describe, blocks))}
        archive.writestr("about.json", json.dumps(header, indent=1))
        for weights in {block.weights.digest: block.weights for block in blocks if block.weights}.values():
            name = f"files/{weights.digest}{weights.path.suffix}"
            with weights.path.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)


def read_model(path: Path, folder: Path) -> tuple[list[Block], State, State]:
    """Return what `write_model` was given, from a file of any version. The weights are unpacked into `folder`."""
    with zipfile.ZipFile(path) as archive:
        about = json.loads(archive.read("about.json"))
        check_format(path, version := about.pop("format"), FORMAT)

        def decode(value: State) -> Any:
            if "$array" in value:
                return np.load(archive.open(value["$array"]), allow_pickle=False)
            if (name := value.get("$object")) is None:
                return value
            if version == 1:
                return _from_version_1(name, value["state"])
            return _restore(name, value["state"])

        archive.extractall(folder, [name for name in archive.namelist() if name.startswith("files/")])
        fitted = json.loads(archive.read("model.json"), object_hook=decode)
    return [_block(described, folder / "files") for described in about.pop("blocks")], about, fitted


@contextmanager
def blame_model(path: object) -> Iterator[None]:
    """Report a fault in using a model's contents as the file's. An edited file can raise nearly anything."""
    try:
        yield
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} is not a whole model file from `fit`, or was edited ({error!r}). Copy it again, or run `fit`."
        ) from None


def _kind(name: str) -> type:
    return KINDS.get(name) or METHODS[name].kind


def _restore(name: str, state: State) -> Any:
    instance: Any = object.__new__(_kind(name))
    vars(instance).update(state)
    return instance


def _from_version_1(name: str, state: State) -> Any:
    if name != "Model":
        name, implied = UPGRADES.get(name, (name, {}))
        return _restore(name, implied | state)
    fitted = {key: state[key] for key in ("classes", "classifier", "sharpness")}
    novelty = _restore("NearestRow", {key: state[key] for key in ("reference", "limit")})
    return fitted | {"fusion": SerialFusion.of(state["reductions"], state["weigh"]), "novelty": novelty}


def _describe(block: Block) -> State:
    if block.weights:
        return {"name": block.name, "recipe": block.recipe, "weights": block.weights.digest + block.weights.path.suffix}
    return {"name": block.name, "recipe": block.recipe, "weights": None, "columns": block.columns(0)}


def _block(described: State, files: Path) -> Block:
    name, recipe, file = described["name"], described["recipe"], described["weights"]
    view = View(recipe["view"], recipe["enhance"], recipe["view_revision"])
    block, revisions = Block(name, view, recipe["revision"]), HANDCRAFTED[name].modules if name in HANDCRAFTED else ()
    if file:
        weights, revisions = (
            Weights(recipe["block"], files / Path(file).name, recipe["weights"]),
            {NETWORK_REVISION: ""},
        )
        if not (weights.path.is_file() and file_digest(weights.path) == weights.digest):
            raise ValueError(f"the weights of {name} are missing or changed")
        config = Config(**recipe["config"]) if "config" in recipe else None
        weights = replace(weights, training=training_record(weights.path), config=config)
        block = Block(
            name, view, block.revision, weights, *(recipe[k] for k in ("layer", "size", "turns", "precision"))
        )
    known = block.revision in revisions and (view.name, view.revision) in VIEWS and view.enhance in ENHANCERS
    if not known or block.recipe != recipe or ("columns" in described and described["columns"] != block.columns(0)):
        raise InputError(f"This model's {name} was computed as {recipe}, which this release cannot do.")
    return block
