"""The `features` stage."""

from typing import Any

import numpy as np

from fusionpipe.console import notice, some, table
from fusionpipe.data.dataset import Dataset
from fusionpipe.extractors.blocks import FINDER, finder_for
from fusionpipe.options import Features
from fusionpipe.stages.choices import choose_blocks, remember, resume
from fusionpipe.stages.extraction import ensure_stores
from fusionpipe.store.features import describe, read_features


def run(options: Features) -> list[dict[str, Any]]:
    """Extract feature blocks. Return a row a block, with the path of its store."""
    options, dataset, _ = resume(options, blocks=False)
    chosen = choose_blocks(options, dataset)
    blocks = chosen.extracted
    finder = finder_for(blocks)
    stores = ensure_stores(dataset, [*blocks, *finder], options.device, options.scheduler)
    if finder and (missed := without_cell(dataset)):
        notice(
            f"No white cell was found in {len(missed):,} images, so their frame is used: "
            f"{some(missed, 3)}. `audit` shows them."
        )
    rows = [
        {"block": block.label, "view": block.view, "enhance": block.enhance, "images": len(dataset.paths)}
        | {"width": describe(store)["width"], "store": str(store)}
        for block, store in zip(blocks, stores, strict=False)
    ]
    if rows:
        remember(options, dataset, chosen)
        short = [
            {**row, "store": store.relative_to(dataset.workspace)} for row, store in zip(rows, stores, strict=False)
        ]
        table(list(rows[0]), [list(row.values()) for row in short])
    chosen.raise_failures()
    return rows


def without_cell(dataset: Dataset) -> list[str]:
    """Return the images in which no white cell is found."""
    found = read_features(ensure_stores(dataset, [FINDER], "cpu")[0])[:, 0]
    return [dataset.paths[row] for row in np.flatnonzero(found == 0)]
