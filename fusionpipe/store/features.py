"""Immutable HDF5 feature stores, and the shards that they are assembled from. features/README.md has the format."""

import json
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from fusionpipe.console import notice
from fusionpipe.errors import check_format
from fusionpipe.files import atomic, digest

FORMAT = 1
SEAL_BYTES = 512  # HDF5's user block, which readers skip
SLAB = 2048  # rows copied at a time


@dataclass(frozen=True)
class BlockStores:
    """The stores and shards of one block's recipe."""

    folder: Path
    stem: str
    lenders: tuple[Path, ...] = ()  # the folders of other datasets, whose stores may hold the same images

    def path(self, paths: Sequence[str], hashes: Sequence[str]) -> Path:
        return self.folder / f"{self.stem}{digest([paths, hashes], 12)}.h5"

    def shards(self) -> list[Path]:
        return sorted((self.folder / ".shards").glob(f"{self.stem}-*.shard"))

    def rows(self, arithmetic: str) -> dict[str, tuple[Path, int]]:
        """Say where the row of each image hash lies. Rows of other arithmetic are not mixed into one store."""
        found: dict[str, tuple[Path, int]] = {}
        stores = [path for folder in (*self.lenders, self.folder) for path in sorted(folder.glob(f"{self.stem}*.h5"))]
        for path in filter(intact, [*stores, *self.shards()]):
            with _open(path) as file:
                if file.attrs["arithmetic"] == arithmetic:
                    found |= {key.decode(): (path, row) for row, key in enumerate(file["hashes"][:])}
        return found

    def add_shard(self, hashes: Sequence[str], rows: np.ndarray, columns: Sequence[str], arithmetic: str) -> None:
        path = self.folder / ".shards" / f"{self.stem}-{uuid.uuid4().hex}.shard"
        _write(path, [rows], hashes, columns, {"arithmetic": arithmetic})

    def assemble(self, paths: Sequence[str], hashes: Sequence[str], provenance: dict[str, Any]) -> None:
        """Write the store of these images from rows that are all here, then drop the shards that it holds."""
        where = self.rows(provenance["arithmetic"])
        places = [where[key] for key in hashes]
        slabs = (_gather(places[start : start + SLAB]) for start in range(0, len(places), SLAB))
        _write(self.path(paths, hashes), slabs, hashes, read_columns(places[0][0]), provenance, paths)
        for shard in {path for path, _ in places if path.suffix == ".shard"}:
            shard.unlink()


def intact(path: Path) -> bool:
    """Check a file against its seal, before HDF5 parses any of it. A damaged one is set aside, to be rebuilt."""
    if not path.exists():
        return False
    with path.open("rb") as stream:
        seal = re.match(rb"fusionpipe-store (\d+) (\w*)", stream.read(SEAL_BYTES))
        if seal:
            check_format(path, int(seal[1]), FORMAT)
            if seal[2].decode() == _checksum(stream):
                return True
    notice(f"{path} is damaged or was edited. It is kept as {path.name}.damaged, and its rows are rebuilt.")
    path.replace(f"{path}.damaged")
    return False


def read_features(path: Path) -> np.ndarray:
    with _open(path) as file:
        return file["features"][:]


def read_rows(path: Path, images: Sequence[str]) -> np.ndarray:
    with _open(path) as file:
        rows = {name: row for row, name in enumerate(file["paths"].asstr()[:])}
    return _gather([(path, rows[name]) for name in images])


def read_columns(path: Path) -> list[str]:
    with _open(path) as file:
        return list(file["columns"].asstr()[:])


def describe(path: Path) -> dict[str, Any]:
    """Return a store's shape and provenance."""
    with _open(path) as file:
        images, width = file["features"].shape
        return {
            "images": images,
            "width": width,
            "arithmetic": file.attrs["arithmetic"],
            **json.loads(file.attrs["recipe"]),
        }


def _open(path: Path) -> h5py.File:
    return h5py.File(path, "r", locking=False)  # stores never change, and network disks often cannot lock


def _gather(places: list[tuple[Path, int]]) -> np.ndarray:
    files: dict[Path, list[tuple[int, int]]] = defaultdict(list)
    for position, (path, row) in enumerate(places):
        files[path].append((position, row))
    gathered = None
    for path, pairs in files.items():
        positions, rows = np.transpose(pairs)
        with _open(path) as file:
            if np.ptp(rows) < 2 * SLAB:
                data, rows = file["features"][rows.min() : rows.max() + 1], rows - rows.min()
            else:
                distinct, rows = np.unique(rows, return_inverse=True)
                data = file["features"][distinct]
        gathered = np.empty((len(places), data.shape[1]), data.dtype) if gathered is None else gathered
        gathered[positions] = data[rows]
    return np.asarray(gathered)


def _write(
    path: Path,
    slabs: Iterable[np.ndarray],
    hashes: Sequence[str],
    columns: Sequence[str],
    attributes: dict[str, Any],
    paths: Sequence[str] = (),
) -> None:
    with atomic(path) as temporary, temporary.open("wb+") as stream:
        with h5py.File(stream, "w", userblock_size=SEAL_BYTES) as file:
            # HDF5 does not recover from a failed write, so the space is claimed first, by plain writes.
            text = sum(len(name.encode()) + 48 for name in (*paths, *columns))
            stream.seek(0, 2)
            stream.writelines(_zeros(len(hashes) * (4 * len(columns) + 32) + text + 65536))
            stream.flush()
            file.attrs.update({"format_version": FORMAT, **attributes})
            file["hashes"] = np.array(hashes, "S32")
            for name, values in (("paths", paths), ("columns", columns)):
                file.create_dataset(name, (len(values),), h5py.string_dtype(), np.array(values, object))
            features, start = file.create_dataset("features", (len(hashes), len(columns)), np.float32), 0
            for slab in slabs:
                features[start : start + len(slab)] = slab
                start += len(slab)
        stream.seek(SEAL_BYTES)
        seal = f"fusionpipe-store {FORMAT} {_checksum(stream)}\n"
        stream.seek(0)
        stream.write(seal.encode())


def _zeros(size: int) -> Iterator[bytes]:
    return (bytes(min(1 << 22, size - start)) for start in range(0, size, 1 << 22))


def _checksum(stream: IO[bytes]) -> str:
    crc = 0
    while chunk := stream.read(1 << 20):
        crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"
