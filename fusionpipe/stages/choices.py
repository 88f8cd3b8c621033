"""Turn options into a dataset and blocks, taking what is not given from the last `features` run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from fusionpipe.console import notice, say
from fusionpipe.data.dataset import Dataset, open_dataset
from fusionpipe.data.known import DEMO, data_folder
from fusionpipe.errors import InputError, choose, unknown
from fusionpipe.extractors.blocks import HANDCRAFTED, Block, Request, make_block
from fusionpipe.files import locked, read_cache, write_json
from fusionpipe.networks.catalogue import ADDITION_NET, NETWORKS
from fusionpipe.networks.devices import DEVICES, pick_device
from fusionpipe.networks.weights import MissingWeights, find_weights, timm_name
from fusionpipe.options import Data, Features, Images, pairs, split

RECIPE = ("morphology", "dinov2")  # the blocks that clf=auto takes of the default set
SECOND_RECIPE = ("morphology", "efficientnet_b0")  # where the weights of DINOv2 cannot be had
DEFAULT_BLOCKS = tuple(dict.fromkeys([*HANDCRAFTED, "resnet50", "efficientnet_b0", "mobilenet", *RECIPE, ADDITION_NET]))
SLOW_BLOCKS = ("vgg19", "resnet101")
LASTING = ("labels", "group_pattern", "class_level")
ABOUT_DATA = ("name", *LASTING, "classes", "rename")
ABOUT_BLOCKS = ("features", "view", "enhance", "weights", "precision", "turns")
AnyData = TypeVar("AnyData", bound=Data)


@dataclass
class Chosen:
    blocks: list[tuple[Request, Block | None]] = field(default_factory=list)  # None for a user's table
    failures: list[str] = field(default_factory=list)  # for blocks asked for by name whose weights cannot be had

    @property
    def extracted(self) -> list[Block]:
        return list(dict.fromkeys(block for _, block in self.blocks if block))

    def raise_failures(self) -> None:
        if self.failures:
            raise MissingWeights("\n".join(self.failures))


def resume(options: AnyData, blocks: bool = True) -> tuple[AnyData, Dataset, list[str]]:
    """Open the dataset with what earlier runs said of it. Also return the blocks that `features` last extracted."""
    options, extracted = inherit(options, blocks)
    dataset, path = open_dataset(options), _record_path(options)
    # Labels and groups hold for every later stage, whichever was given them: dropping groups would leak.
    record = {key: getattr(options, key) for key in LASTING}
    if options.labels and Path(options.labels).expanduser().exists():
        record["labels"] = str(Path(options.labels).expanduser().absolute())
    record |= {"dataset": DEMO if dataset.synthetic else str(dataset.source), "name": dataset.name}
    with locked(path.parent):
        runs = read_cache(path)
        known = dataset.name in runs  # the order is that of the `features` runs, the last one last
        write_json(path, runs | {dataset.name: runs[dataset.name] | record} if known else {dataset.name: record} | runs)
    return options, dataset, extracted


def remember(options: Features, dataset: Dataset, chosen: Chosen) -> None:
    """Record a `features` run, with paths that hold from any folder."""
    record = {key: getattr(options, key) for key in ("classes", "rename", *ABOUT_BLOCKS)}
    record["weights"] = [f"{name}={path.absolute()}" for name, path in weight_files(options).items()]
    if options.features:
        names = [(str(Path(r.name).absolute()) if b is None else b.label, r.keep) for r, b in chosen.blocks]
        record["features"] = [f"{name}:{keep}" if keep else name for name, keep in names]
    record["extracted"] = [block.label for block in chosen.extracted]
    with locked((path := _record_path(options)).parent):
        runs = read_cache(path)
        record = runs.pop(dataset.name) | record
        write_json(path, runs | {dataset.name: record})


def inherit(options: AnyData, blocks: bool = True) -> tuple[AnyData, list[str]]:
    """Fill in options from this dataset's last `features` run. Also return the blocks that it extracted."""
    runs = [run for run in read_cache(_record_path(options)).values() if options.name in (None, run["name"])]
    if options.dataset:
        path = Path(options.dataset).expanduser().resolve()
        runs = [run for run in runs if str(path) == run["dataset"] or path.name == run["name"]]
    elif not runs:
        raise InputError("Give dataset=NAME or dataset=FOLDER, or run `features` first. `list` shows the names.")
    run = runs[-1] if runs else {}
    keys = ("dataset", *ABOUT_DATA, *(ABOUT_BLOCKS if blocks else ()))
    taken = {key: run[key] for key in keys if run.get(key) and getattr(options, key, False) is None}
    bare = str(options.dataset) == run.get("name") and not (path.exists() or (data_folder() / path.name).exists())
    if bare and Path(run["dataset"]).exists():
        taken["dataset"] = run["dataset"]  # a dataset of the workspace can be called by its name alone
    if shown := [f"{key}={','.join(split(value))}" for key, value in taken.items() if key != "name"]:
        say("From the last features run: " + " ".join(shown))
    taken |= {key: None for key in (*ABOUT_DATA[1:], "weights") if getattr(options, key, None) == "none"}
    options = replace(options, **taken)
    if isinstance(options, Features) and options.features and "weights" not in taken:
        named = [*NETWORKS, *(Request.parse(name).name for name in split(options.features))]
        for name in weight_files(options).keys() - set(named):
            raise unknown("network in weights=", name, named)
    return options, run.get("extracted", [])


def weight_files(options: Images) -> dict[str, Path]:
    return {
        name.lower(): Path(file).expanduser() for name, file in pairs("weights", options.weights, "NAME=FILE").items()
    }


def usual_view(options: Images, dataset: Dataset) -> tuple[str, str]:
    """Return the view and enhancement. CIFAR-100 holds no cells, and is never cropped."""
    return "frame" if dataset.name == "cifar100" else options.view or "cell", options.enhance or "none"


def choose_blocks(options: Features, dataset: Dataset, defaults: list[str] | None = None) -> Chosen:
    """Resolve the named blocks, or else `defaults`, or else the default set, and find their weights."""
    choose("device", options.device.partition(":")[0], DEVICES)
    names, files = split(options.features), weight_files(options)
    by_name = bool(names) and names != ["all"]
    if not by_name and defaults and not names:
        names = defaults
    elif not by_name:
        slow = bool(names) or pick_device(options.device) != "cpu"
        names = [*DEFAULT_BLOCKS, *(SLOW_BLOCKS if slow else ()), *files]
        if not slow:
            notice("VGG19 and ResNet101 are slow on a CPU and are left out; features=all adds them.")
    requests = list(dict.fromkeys(map(Request.parse, names)))
    chosen = Chosen()
    for request in requests:
        if request.is_table:
            if not Path(request.name).expanduser().is_file():
                raise InputError(f"The table {request.name} does not exist. Check its path.")
            chosen.blocks.append((request, None))
            continue
        weights = None
        if request.name not in HANDCRAFTED:
            try:
                weights = find_weights(request.name, files.get(request.name), dataset.workspace / "models", HANDCRAFTED)
            except MissingWeights as error:
                notice(f"{request.name} is left out. {error}")
                if by_name or request.name in files:
                    chosen.failures.append(str(error))
                continue
            if weights.network not in NETWORKS and request.name in files:
                timm_name(weights.network)  # a wrong name is refused before any long work
        settings = *usual_view(options, dataset), weights, request.layer, options.turns, options.precision or "fast"
        chosen.blocks.append((request, make_block(request.name, *settings)))
    return chosen


def _record_path(options: Data) -> Path:
    return Path(options.workspace).expanduser() / "features" / ".last.json"
