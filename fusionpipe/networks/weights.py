"""Find a network's weights: a local file, a network trained here, or a download. Never random ones."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fusionpipe.errors import InputError, check_format, unknown
from fusionpipe.files import file_digest
from fusionpipe.networks.catalogue import ADDITION_NET, FROM_SCRATCH, NETWORKS, TORCHVISION, architecture
from fusionpipe.networks.downloads import MissingWeights, downloading, from_hub, from_torchvision
from fusionpipe.networks.names import FOLDER, HUB, REPOSITORY, full_name, is_address, split_prefix
from fusionpipe.networks.published import Config, from_files, from_shapes, read_shapes

WHOLE_FORMAT, FORMAT = 1, 2  # version 2 holds only adapters, and names the weights that they correct
CONFIG_FORMAT = 3  # whole weights, with the `Config` that they need
MARK = 12  # the digits of a file's hash by which the ready network knows its training images
READY = "ready"
READY_FILE = Path(__file__).with_name("ready.safetensors")
READY_SIGNS = READY_FILE.with_name("ready-signs.npz")  # for each of those marks, the signs of its image
PRETRAIN = (
    f"`make train dataset=cifar100 network={ADDITION_NET}` pretrains it (minutes on a GPU; add `schedule=short` "
    "for about 35 minutes on a recent CPU)"
)


@dataclass(frozen=True)
class Weights:
    network: str
    path: Path
    digest: str
    training: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)  # set by `train`
    config: Config | None = field(default=None, hash=False)  # where `network` alone does not say how to build it
    source: str = field(default="", compare=False)  # the address that they were found at

    @property
    def built(self) -> dict[str, Any]:
        """What a recipe must hold, beside the network's name, to build it again."""
        return {"config": asdict(self.config)} if self.config else {}


def find_weights(
    name: str, file: Path | None = None, models: Path | None = None, others: Iterable[str] = ()
) -> Weights:
    """Return the weights for `name`: `file` if given, else the newest match in `models`, else the published ones.

    `others` are further names to suggest in place of a wrong one.
    """
    if file is None and name == READY:
        file = READY_FILE
    if file and not file.is_file():
        raise MissingWeights(f"The weights file {file} for {name} does not exist. Check the path in weights=.")
    if is_address(name):
        return _at_address(full_name(name), file)
    if file is None and models is not None:
        file = _trained(f"cifar100-{name}" if name == ADDITION_NET else name, models)
    if file is None:
        if name not in NETWORKS:
            timm_name(name, [*others, *(path.stem for path in models.glob("*.safetensors"))] if models else others)
        file = _published(name)
        return Weights(name, file.absolute(), file_digest(file))
    return _in_file(name, file)


def base_of(weights: Weights) -> Weights:
    """Return the published weights that an adapter corrects."""
    base = find_weights(weights.network)
    if base.digest != weights.training["base"]:
        raise MissingWeights(
            f"{base.path} is not the {base.network} that this model was tuned on. Delete it, and retry."
        )
    return base


def timm_name(name: str, others: Iterable[str] = ()) -> str:
    """Return the timm name for a short or a timm name, or raise with the nearest one."""
    import timm

    full = architecture(name).timm or name
    if not timm.is_model(full) or ("." in full and full not in timm.list_pretrained()):
        raise unknown("block or network", name, [*others, *NETWORKS, *timm.list_models(), *timm.list_pretrained()])
    return full


def _trained(name: str, models: Path) -> Path | None:
    pattern = re.compile(re.escape(name) + r"(-[0-9a-f]{8})?\.safetensors")
    matches = [path for path in models.glob("*.safetensors") if pattern.fullmatch(path.name.lower())]
    return max(matches, key=lambda path: path.stat().st_mtime_ns, default=None)


def training_record(file: Path) -> dict[str, Any]:
    if file.suffix != ".safetensors":
        return {}
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "np") as stream:
            record = json.loads((stream.metadata() or {}).get("fusionpipe", "{}"))
        check_format(file, record.get("format", FORMAT), CONFIG_FORMAT)
    except InputError:
        raise
    except (SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a whole safetensors file ({error}). Download or train it again.") from None
    return record


def _published(name: str) -> Path:
    if name in FROM_SCRATCH:
        fix = PRETRAIN if name == ADDITION_NET else f"`make train network={name}` trains it and names the block"
        raise MissingWeights(f"{name} has no weights yet: {fix}.")
    with downloading(f"{name} ({architecture(name).timm or 'torchvision'})", f"pass weights={name}=FILE"):
        return from_torchvision(name) if name in TORCHVISION else _from_hub(name)


def _from_hub(name: str) -> Path:
    repository, file = f"timm/{architecture(name).timm}", "model.safetensors"
    if name not in NETWORKS:
        import timm

        config = timm.get_pretrained_cfg(name)
        repository, file = (config.hf_hub_id, config.hf_hub_filename or file) if config else ("", file)
    if not (repository and (found := from_hub(repository, file))):
        raise MissingWeights(f"timm has no published weights for {name}. Pass weights={name}=FILE.")
    return found


def _at_address(name: str, file: Path | None) -> Weights:
    """Return the weights that a full name points to. With `file`, only their description comes from there."""
    prefix, place = split_prefix(name)
    if prefix == HUB:
        if not (parts := REPOSITORY.fullmatch(place)):
            raise InputError(f"{name} must be of the form {HUB}OWNER/NAME, as in {HUB}facebook/dinov2-small.")
        repository, member, revision = parts.groups()

        def fetch(*files: str) -> Path | None:
            with downloading(name, f"name them as {'a file' if member else f'{FOLDER}FOLDER'}"):
                return from_hub(repository, *files, revision=revision)

    else:
        member = None if prefix else place
        if prefix and not Path(place).is_dir():
            raise MissingWeights(f"The folder {place} does not exist. Check the path in {name}.")

        def fetch(*files: str) -> Path | None:
            return next((path for each in files if (path := Path(place, each)).is_file()), None)

    source = "" if file else name
    if not member:
        network, config, file = from_files(name, fetch, file)
        return Weights(network, file.absolute(), file_digest(file), config=config, source=source)
    if not (file := file or fetch(member)):
        raise MissingWeights(f"The weights file {place} does not exist. Check its path.")
    weights = _in_file(name, file)
    if weights.network == name:
        raise InputError(
            f"{name} is no DINOv2 checkpoint, so its architecture is unknown. "
            "Name that, as in features=resnet50 weights=resnet50=FILE."
        )
    return replace(weights, source=source)


def _in_file(name: str, file: Path) -> Weights:
    """A file from `train` says what it holds. So do DINOv2's tensors, unless the name and they are timm's own."""
    training = training_record(file)
    network, config = training.get("network", name), None
    if "config" in training:
        try:
            config = Config(**training["config"])
        except (ValueError, TypeError) as error:
            raise InputError(f"The record in {file} was edited ({error}). Train it again.") from None
    elif not training:
        shapes, unwrapped = read_shapes(file)
        if (found := from_shapes(shapes)) and (unwrapped or not _is_network(name)):
            network, config = found
    return Weights(network, file.absolute(), file_digest(file), training, config)


def _is_network(name: str) -> bool:
    if name in NETWORKS or is_address(name):
        return name in NETWORKS
    import timm

    return timm.is_model(name)
