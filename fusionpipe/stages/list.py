"""The `list` stage."""

from pathlib import Path

from fusionpipe.console import say, table
from fusionpipe.data.known import ADDRESSES, DEMO, data_folder
from fusionpipe.extractors.blocks import HANDCRAFTED
from fusionpipe.learn.catalogue import CLASSIFIERS, EXTRAS, SELECTORS
from fusionpipe.networks.catalogue import ADDITION_NET, FROM_SCRATCH, LAYERS, NETWORKS
from fusionpipe.options import ENHANCEMENTS, PROTOCOLS, VIEWS, List
from fusionpipe.recipes import PAPERS
from fusionpipe.store.features import describe, intact


def run(options: List) -> None:
    """Print the names that options take, and what is on disk."""
    pretrained = [name for name in NETWORKS if name not in FROM_SCRATCH]
    names = {
        "dataset": [
            *(name + " (on disk)" * (data_folder() / name).is_dir() for name in ADDRESSES),
            f"{DEMO} (synthetic)",
            "any folder or zip",
        ],
        "features": [
            *HANDCRAFTED,
            *pretrained,
            ADDITION_NET,
            "any timm name",
            "a trained network",
            "a CSV, NPZ or MAT table",
        ],
        "@layer": LAYERS,
        "view": VIEWS,
        "enhance": ENHANCEMENTS,
        "selector": SELECTORS,
        "clf": CLASSIFIERS,
        "extras": EXTRAS,
        "protocol": PROTOCOLS,
        "network": [*FROM_SCRATCH, *pretrained, "any timm name"],
        "paper": PAPERS,
    }
    table(["option", "names"], [[option, ", ".join(values)] for option, values in names.items()])
    workspace = Path(options.workspace).expanduser()
    about = "view", "enhance", "images", "width"
    stores = {path: describe(path) for path in sorted(workspace.glob("features/*/*.h5")) if intact(path)}
    if stores:
        table(
            ["store", *about],
            [[path.relative_to(workspace), *(found[key] for key in about)] for path, found in stores.items()],
        )
    for runs in sorted(workspace.glob("results/*/runs")):
        say(f"{runs.parent.relative_to(workspace)}: {len(list(runs.glob('*.npz')))} results")
    for path in sorted(workspace.glob("models/[!.]*.*")):
        say(str(path.relative_to(workspace)))
