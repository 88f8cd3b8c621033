"""List a folder's images, and hash and check each file once."""

import hashlib
import os
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path

from fusionpipe.console import progress
from fusionpipe.files import read_cache, write_json

EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")
SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
SETTLED_NS = 2_000_000_000  # a file may change again within its time stamp's resolution, which is 2 s on FAT


def walk(root: Path, skip: Collection[Path] = ()) -> tuple[list[str], dict[str, str]]:
    """Return the images' sorted relative paths, and the reason for each file or folder that is excluded."""
    images: list[str] = []
    excluded: dict[str, str] = {}

    def visit(folder: Path, prefix: str, above: frozenset[Path]) -> None:
        real = folder.resolve()
        if real in above:
            excluded[prefix] = "a link back to a folder above it"
        elif real not in skip:
            for item in list(os.scandir(folder)):
                path = prefix + item.name
                if item.name.startswith(".") or item.name.lower() in SYSTEM_NAMES:
                    excluded[path] = "a hidden or system file"
                elif not path.isascii() and (shown := path.encode(errors="replace").decode()) != path:
                    excluded[shown] = "its name is not valid Unicode; rename it"
                elif item.is_dir():
                    visit(Path(item.path), f"{path}/", above | {real})
                elif item.name.lower().endswith(EXTENSIONS):
                    images.append(path)
                else:
                    excluded[path] = "not an image file type"

    visit(root, "", frozenset())
    return sorted(images), excluded


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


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
        stamps[path] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
        if path in known and known[path][:3] == stamps[path]:
            hashes[path] = known[path][3]
    fresh = [path for path in stamps if path not in hashes]
    if fresh:
        from fusionpipe.data.batches import in_batches

        with progress("Checking images", len(fresh)) as advance:
            for good, bad in in_batches(fresh, 128, partial(_check, root)):
                hashes |= good
                faults |= bad
                advance(len(good) + len(bad))
        if any(path in hashes for path in fresh):
            settled = [path for path in hashes if stamps[path][2] < started - SETTLED_NS]
            write_json(cache, {path: [*stamps[path], hashes[path]] for path in settled})
    return {path: hashes[path] for path in paths if path in hashes}, dict(sorted(faults.items()))


def _check(root: Path, paths: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    from fusionpipe.data.decode import UnreadableImage, decode

    hashes, faults = {}, {}
    for path in paths:
        try:
            decode(data := (root / path).read_bytes())
            hashes[path] = content_hash(data)
        except (OSError, UnreadableImage) as error:
            faults[path] = str(error)
    return hashes, faults
