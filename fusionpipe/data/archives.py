"""Unpack a zip of images into the workspace."""

import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from fusionpipe.console import say
from fusionpipe.data.scan import walk
from fusionpipe.errors import InputError
from fusionpipe.files import digest, locked

MAX_BYTES = 200 * 10**9
MAX_FILES = 2_000_000
MAX_DEPTH = 2  # of zips within the zip


def unpack(archive: Path, cache: Path) -> Path:
    """Return a folder under `cache` with the archive's files, and those of a zip that it only wraps."""
    stat = archive.stat()
    target = cache / digest([archive, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    with locked(cache):
        if not target.exists():
            say(f"Unpacking {archive}")
            for stale in cache.glob("[!.]*"):
                shutil.rmtree(stale)
            partial = cache / "partial"
            _extract(archive, partial)
            for _ in range(MAX_DEPTH):
                for inner in wrapped(partial, *walk(partial)):
                    _extract(inner, inner.with_suffix(""))
                    inner.unlink()
            partial.rename(target)
    return target


def wrapped(folder: Path, images: Iterable[str], others: Iterable[str]) -> list[Path]:
    """Return a folder's zips if they outweigh the images beside them, which are then only such as a preview."""
    zips = [folder / name for name in others if name.lower().endswith(".zip") and not Path(name).name.startswith(".")]
    zips = [path for path in zips if path.is_file() and not path.with_suffix("").exists()]  # not yet unpacked
    if zips and sum(path.stat().st_size for path in zips) > sum((folder / name).lstat().st_size for name in images):
        return zips
    return []


def _extract(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
            members, sums = opened.infolist(), dict[str, int]()
            size = sum(member.file_size for member in members)
            if size > MAX_BYTES or len(members) > MAX_FILES:
                limit = f"{MAX_BYTES // 10**9} GB or {MAX_FILES:,} files"
                raise InputError(f"{archive} unpacks to more than the limit of {limit}. Unpack it and give the folder.")
            if size > shutil.disk_usage(folder).free:
                raise InputError(f"{archive} unpacks to {size / 1e9:.1f} GB, more than is free in {folder}.")
            for member in members:
                name = PureWindowsPath(member.filename)
                if name.anchor or ".." in name.parts:
                    raise InputError(f"{archive} holds '{member.filename}', outside its own folder. Zip it again.")
                member.filename = member.filename.replace("\\", "/")
                if sums.setdefault(member.filename, member.CRC) != member.CRC:
                    raise InputError(f"{archive} holds two files called '{member.filename}'. Zip it again.")
            opened.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{archive} cannot be unpacked ({error}). Unpack it yourself and give the folder.") from None
