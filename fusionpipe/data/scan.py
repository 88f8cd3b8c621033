"""List a folder's images, and hash and check each file once."""

import hashlib
import os
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fusionpipe.console import progress
from fusionpipe.files import read_cache, write_json
from fusionpipe.parallel import in_batches

EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif")
SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
SETTLED_NS = 2_000_000_000  # a file may change again within its time stamp's resolution, which is 2 s on FAT
HIDDEN = "a hidden or system file"
REVISION = 3  # raise it when the decoder changes which files it can read, or their traits


class Traits(NamedTuple):
    """What an image's feature rows depend on besides its bytes."""

    top: float | None = None  # the brightest level of a file of more than 8 bits, which takes its set's scale
    plain: bool = True  # has every release decoded it alike?
    surround: bool = False  # has it a dark grey surround?
    margin: bool = False  # or a white one?


def walk(root: Path, skip: Collection[Path] = ()) -> tuple[list[str], dict[str, str]]:
    """Return the images' sorted relative paths, and the reason for each file or folder that is excluded."""
    images: list[str] = []
    excluded: dict[str, str] = {}

    def visit(folder: Path, prefix: str, above: frozenset[Path]) -> None:
        real = folder.resolve()
        if real in above:
            excluded[prefix] = "a link back to a folder above it"
        elif real in skip:
            return
        elif _is_results(real) or (not prefix and _is_results(real.parent)):
            excluded[prefix or "./"] = "a workspace's own results"
        else:
            for item in list(os.scandir(folder)):
                path = prefix + item.name
                if item.name.startswith(".") or item.name.lower() in SYSTEM_NAMES:
                    excluded[path] = HIDDEN
                elif not path.isascii() and (shown := path.encode(errors="replace").decode()) != path:
                    excluded[shown] = "its name is not valid Unicode; rename it"
                elif Path(item.path).is_dir() if item.is_symlink() else item.is_dir():  # a looped link fails the latter
                    visit(Path(item.path), f"{path}/", above | {real})
                elif item.name.lower().endswith(EXTENSIONS):
                    images.append(path)
                else:
                    excluded[path] = "not an image file type"

    visit(root, "", frozenset())
    return sorted(images), excluded


def _is_results(folder: Path) -> bool:
    return (folder / ".dataset.json").exists()


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def holds(path: Path, key: str) -> bool:
    return path.is_file() and content_hash(path.read_bytes()) == key


def inspect(root: Path, paths: list[str], cache: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the hash of each readable image and the fault of each other one. Unchanged files are not read again."""
    known, started = read_cache(cache), time.time_ns()
    hashes: dict[str, str] = {}
    faults: dict[str, str] = {}
    stamps: dict[str, list[int]] = {}
    for path in paths:
        try:
            stat = os.stat(f"{root}/{path}")  # noqa: PTH116 (a Path for each file would double the time)
        except OSError as error:
            faults[path] = error.strerror or str(error)
            continue
        stamps[path] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, REVISION]
        if path in known and known[path][:-1] == stamps[path]:
            hashes[path] = known[path][-1]
    fresh = [path for path in stamps if path not in hashes]
    if fresh:
        good, bad = _check_all(root, fresh, cache.parent)
        hashes |= good
        faults |= bad
        if any(path in hashes for path in fresh):
            settled = [path for path in hashes if stamps[path][2] < started - SETTLED_NS]
            write_json(cache, {path: [*stamps[path], hashes[path]] for path in settled})
    return {path: hashes[path] for path in paths if path in hashes}, dict(sorted(faults.items()))


def read_traits(root: Path, paths: Sequence[str], hashes: Sequence[str], cache: Path) -> dict[str, Traits]:
    """Return the traits of those hashes that have any. `inspect` has left them in the `cache` folder."""
    known = read_cache(_traits_path(cache))
    if lost := [path for path, key in zip(paths, hashes, strict=True) if key not in known]:
        _check_all(root, lost, cache)
        known = read_cache(_traits_path(cache))
    return {key: Traits(*known[key]) for key in hashes if known.get(key)}


def _traits_path(cache: Path) -> Path:
    return cache / f"traits-{REVISION}.json"


def _check_all(root: Path, paths: list[str], cache: Path) -> tuple[dict[str, str], dict[str, str]]:
    hashes, faults, traits = {}, dict[str, str](), {}
    with progress("Checking images", len(paths)) as advance:
        for good, bad in in_batches(paths, 128, partial(_check, root)):
            for path, (key, found) in good.items():
                hashes[path], traits[key] = key, () if found == Traits() else found
            faults |= bad
            advance(len(good) + len(bad))
    if traits:
        write_json(_traits_path(cache), read_cache(_traits_path(cache)) | traits)
    return hashes, faults


def _check(root: Path, paths: list[str]) -> tuple[dict[str, tuple[str, Traits]], dict[str, str]]:
    from fusionpipe.data.decode import UnreadableImage, read_samples
    from fusionpipe.data.surround import find_margin, find_surround

    good, faults = {}, {}
    for path in paths:
        try:
            samples = read_samples(data := (root / path).read_bytes())
            rgb = samples.rgb()
            surround = samples.top is not None or find_surround(rgb) is not None  # a deep file may have one
            good[path] = content_hash(data), Traits(samples.top, samples.plain, surround, find_margin(rgb) is not None)
        except (OSError, UnreadableImage) as error:
            faults[path] = str(error)
    return good, faults
