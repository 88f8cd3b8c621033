"""The `predict` stage."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice, progress, say, some, table
from fusionpipe.data.archives import unpack
from fusionpipe.data.decode import UnreadableImage, decode
from fusionpipe.data.scan import walk
from fusionpipe.errors import InputError, choose
from fusionpipe.extractors.blocks import Block, finder_for
from fusionpipe.extractors.extract import Extractor
from fusionpipe.files import KEPT, keep_foreign, write_csv
from fusionpipe.learn.saving import load_model
from fusionpipe.networks.devices import pick_device
from fusionpipe.networks.weights import Weights
from fusionpipe.options import PathLike, Predict

Image = tuple[str, Path]  # as shown, and where it is


def run(options: Predict) -> list[dict[str, Any]]:
    """Label images. Return a row an image: `path`, `label`, `p_CLASS` for each class, and `flag`."""
    workspace = Path(options.workspace).expanduser()
    out = Path(options.out or workspace / "results" / "predictions.csv").expanduser()
    choose("file type", out.suffix, [".csv"])
    if not options.images:
        raise InputError("Give images= an image, a folder, a zip, or a .txt list of images.")
    with tempfile.TemporaryDirectory() as name:
        model, about = load_model(_model_path(options.model, workspace), Path(name))
        images = _find(options.images, Path(name) / "unpacked")
        blocks = [_block(described, Path(name) / "files") for described in about["blocks"]]
        finder = finder_for(blocks)
        device = pick_device(options.device) if any(block.weights for block in blocks) else "cpu"
        header, rows = ["path", "label", *(f"p_{name}" for name in model.classes), "flag"], []
        with progress("Predicting", len(images)) as advance:
            for batch, features in Extractor(blocks + finder, device).stream(images, _read):
                advance(len(batch))
                if batch:
                    found = features.pop()[:, 0] if finder else np.ones(len(batch))
                    for (shown, _), has_cell, chances, unlike in zip(
                        batch, found, *model.predict(features), strict=True
                    ):
                        flag = "no white cell found" if not has_cell else "unlike the training images" * bool(unlike)
                        rows.append([shown, model.classes[chances.argmax()], *chances.tolist(), flag])
    if not rows:
        raise InputError(f"No readable image was found in {options.images}.")
    with keep_foreign(out):
        write_csv(out, header, rows)
    counts, flagged = Counter(row[1] for row in rows), Counter(row[1] for row in rows if row[-1])
    lines = [[name, counts[name], f"{counts[name] / len(rows):.1%}", flagged[name]] for name in model.classes]
    table(["class", "cells", "share", "flagged"], lines, f"Differential count, by a model of {about['dataset']}")
    if flagged:
        notice(
            f"{flagged.total():,} of {len(rows):,} images are unlike the training images or show no cell; "
            "do not rely on their labels."
        )
    say(f"Predictions: {out}")
    return [dict(zip(header, row, strict=True)) for row in rows]


def _model_path(given: PathLike | None, workspace: Path) -> Path:
    if given:
        return Path(given).expanduser()
    found = sorted(path for path in workspace.glob("models/*.fusionpipe") if not KEPT.search(path.stem))
    if len(found) != 1:
        raise InputError(
            f"Give model=FILE; models/ holds {some([path.name for path in found]) or 'none, and `fit` writes one'}."
        )
    return found[0]


def _block(described: dict[str, Any], files: Path) -> Block:
    recipe, file = described.pop("recipe"), described.pop("weights")
    block = Block(**described, weights=file and Weights(recipe["block"], files / Path(file).name, recipe["weights"]))
    if block.recipe != recipe:
        raise InputError(f"This model's {block.label} was computed as {recipe}, which this release cannot do.")
    return block


def _find(given: PathLike | Sequence[PathLike], scratch: Path) -> list[Image]:
    if isinstance(given, str | Path):
        given = [given] if Path(given).expanduser().exists() else str(given).split(",")
    images: list[Image] = []
    for number, item in enumerate(given):
        path = Path(item).expanduser()
        if not path.exists():
            raise InputError(f"images={item} does not exist. Check the path.")
        if path.is_dir() or path.suffix.lower() == ".zip":
            root = path if path.is_dir() else unpack(path, scratch / str(number))
            prefix = f"{path.as_posix()}/" * (len(given) > 1)
            images += [(prefix + name, root / name) for name in walk(root)[0]]
        elif path.suffix.lower() == ".txt":
            try:
                lines = [line.strip().strip('"') for line in path.read_text(encoding="utf-8-sig").splitlines()]
            except UnicodeDecodeError:
                raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
            images += [
                (line, path.parent / line if (path.parent / line).exists() else Path(line)) for line in lines if line
            ]
        else:
            images.append((str(item), path))
    return images


def _read(image: Image) -> np.ndarray | str:
    try:
        return decode(image[1])
    except UnreadableImage as error:
        return f"{image[0]} is unreadable and left out: {error}"
