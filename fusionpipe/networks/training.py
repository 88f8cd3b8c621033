"""The one training loop: early stopping, atomic checkpoints and resuming."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch.optim.swa_utils import update_bn

from fusionpipe.console import notice, progress, say
from fusionpipe.errors import InputError
from fusionpipe.files import atomic
from fusionpipe.networks.augment import prepare
from fusionpipe.networks.build import Network
from fusionpipe.networks.cpu import tuned
from fusionpipe.networks.devices import layout
from fusionpipe.networks.schedule import Schedule
from fusionpipe.networks.step import Step, autocast

History = dict[str, list[float]]
Tensors = dict[str, torch.Tensor]
CURVES = ("training loss", "training accuracy", "validation loss", "validation accuracy", "seconds")
FEW_STEPS, NORM_IMAGES = 200, 512


def save_tensors(path: Path, tensors: Tensors, record: dict[str, Any]) -> None:
    with atomic(path) as temporary:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        temporary.write_bytes(save(plain, {"fusionpipe": json.dumps(record)}))


def train(
    network: Network,
    images: torch.Tensor,
    codes: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray],
    schedule: Schedule,
    device: torch.device,
    seed: int,
    checkpoint: Path,
) -> History:
    """Train on rows[0], and leave the network as it was at its lowest loss on rows[1]. Resume from `checkpoint`."""
    with _memory_guard(schedule.batch), tuned(network) if device.type == "cpu" else nullcontext():
        network.to(device, memory_format=layout(device.type))  # type: ignore[call-overload]
        step, labels = Step(network, schedule, device), torch.from_numpy(codes).to(device)
        history, best = _resume(checkpoint, network, step)
        losses, next_save = history["validation loss"], 0.0
        while len(losses) < schedule.epochs and (not losses or len(losses) - np.argmin(losses) <= schedule.patience):
            epoch, started = len(losses), time.perf_counter()
            torch.manual_seed(seed * 10_007 + epoch)  # seeded by the epoch, so that a resumed run continues alike
            batches = _draw(codes, rows[0], schedule, np.random.default_rng([seed, epoch]))
            network.train()
            step.totals.zero_()
            with progress(f"Epoch {epoch + 1} of {schedule.epochs}", len(batches), transient=True) as advance:
                for index, batch in enumerate(torch.from_numpy(batches).to(images.device)):
                    rate = schedule.rate(epoch + index / len(batches))
                    step(images[batch].to(device), labels[batch], rate)
                    advance(1)
                    if index % 50 == 49 and not step.totals.isfinite().all():
                        break
            if len(batches) < FEW_STEPS:
                _measure_norms(network, images, batches.ravel()[:NORM_IMAGES], schedule.batch)
            logs, truth = predict(network, images, rows[1], schedule.batch), codes[rows[1]]
            weights = 1 / np.bincount(truth)[truth] if schedule.balance else None
            values = (
                *(step.totals / len(batches)).tolist(),
                np.average(-logs[np.arange(len(truth)), truth], weights=weights),
                np.mean(logs.argmax(1) == truth),
            )
            if not math.isfinite(sum(values)) or (epoch and values[0] > 100 + history[CURVES[0]][0]):
                raise InputError(
                    f"The loss diverged in epoch {epoch + 1} at lr={schedule.lr:g}. Try lr={schedule.lr / 10:g}."
                )
            for name, value in zip(CURVES, (*values, time.perf_counter() - started), strict=True):
                history[name].append(float(value))
            say(f"Epoch {epoch + 1}: " + ", ".join(f"{name} {history[name][-1]:.3f}" for name in CURVES))
            if losses[-1] == min(losses):
                best = {name: tensor.clone() for name, tensor in network.state_dict().items()}
            if (started := time.perf_counter()) >= next_save:
                _checkpoint(checkpoint, network, step, best, history)
                next_save = started + 10 * (time.perf_counter() - started)  # saving takes a tenth of the time at most
        network.load_state_dict(best)
    return history


def predict(network: Network, images: torch.Tensor, rows: np.ndarray, batch: int) -> np.ndarray:
    """Return log probabilities."""
    device, parts = network.eval().mean.device, []
    with _memory_guard(batch), torch.no_grad():
        for chosen in torch.from_numpy(rows).split(batch):
            x = prepare(images[chosen].to(device), network.size)
            with autocast(device):
                parts.append(network(x).float())
    return torch.cat(parts).log_softmax(1).cpu().numpy()


def _measure_norms(network: Network, images: torch.Tensor, rows: np.ndarray, batch: int) -> None:
    """Set the batch norms' statistics from these images. Their running means lag far behind in a short epoch."""
    parts = torch.from_numpy(rows).tensor_split(-(-len(rows) // batch))
    with autocast(device := network.mean.device):
        update_bn((prepare(images[part].to(device), network.size) for part in parts), network)


def _draw(codes: np.ndarray, rows: np.ndarray, schedule: Schedule, rng: np.random.Generator) -> np.ndarray:
    """Return an epoch's rows as whole batches. Balancing repeats a small class and samples a large one."""
    if schedule.balance or schedule.per_class:
        classes = np.unique(codes[rows])
        count = schedule.per_class or -(-len(rows) // len(classes))
        rows = np.concatenate([np.resize(rng.permutation(rows[codes[rows] == code]), count) for code in classes])
    batch = min(schedule.batch, len(rows))
    return np.resize(rng.permutation(rows), (-(-len(rows) // batch), batch))


def _checkpoint(path: Path, network: Network, step: Step, best: Tensors, history: History) -> None:
    parts = {"now": network.state_dict(), "best": best, **step.optimiser.state_dict()["state"]}
    save_tensors(path, {f"{part}/{name}": t for part, tensors in parts.items() for name, t in tensors.items()}, history)


def _resume(path: Path, network: Network, step: Step) -> tuple[History, Tensors]:
    parts: dict[str, Tensors] = {}
    try:
        with safe_open(path, "pt") as file:
            history = json.loads(file.metadata()["fusionpipe"])
            for key in file.keys():  # noqa: SIM118
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
    except (FileNotFoundError, SafetensorError):
        if path.exists():
            notice(f"{path} is damaged, so training starts again.")
        return {name: [] for name in CURVES}, {}
    network.load_state_dict(parts.pop("now"))
    best, parameters = parts.pop("best"), step.tuned
    for index, state in parts.items():  # the fused optimiser needs its moments laid out as the weights are
        like = parameters[int(index)]
        moments = {name: torch.empty_like(like).copy_(t) for name, t in state.items() if name != "step"}
        step.optimiser.state[like] = {"step": state["step"].to(like.device), **moments}
    say(f"Resuming after epoch {len(history[CURVES[0]])}")
    return history, best


@contextmanager
def _memory_guard(batch: int) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, RuntimeError) and not any(
            text in str(error) for text in ("out of memory", "can't allocate memory")
        ):
            raise
        raise InputError(
            f"There is too little memory for batch={batch}. Try batch={max(2, batch // 4)}, or a smaller size=."
        ) from None


def check_memory(network: Network, batch: int, free: int) -> None:
    """Refuse a batch that cannot fit in a CPU's memory, where the system would kill the run with no message."""
    saved: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.ndim > 1 and len(tensor) % 3 == 0 and not tensor.is_leaf:
            saved[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), autocast(torch.device("cpu")):
        network.eval()(torch.zeros(3, 3, network.size, network.size))
    with _memory_guard(batch):
        if sum(saved.values()) / 3 * batch > free:
            raise MemoryError
