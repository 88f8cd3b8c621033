"""Measure `count` with the ready model: python -m benchmarks.counting [PART ...]. docs/counting.md has the figures."""

import argparse
import contextlib
import csv
import io
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import fusionpipe
from benchmarks.common import command, report
from fusionpipe.data.decode import decode
from fusionpipe.data.known import data_folder
from fusionpipe.data.layout import class_key
from fusionpipe.data.scan import content_hash
from fusionpipe.networks.weights import MARK, READY_FILE, training_record

DATA = data_folder()
SETS = {"pbc": ("pbc/**/*.jpg", 360), "raabin": ("raabin/TestA/*/*.jpg", 575)}  # the images, and their side
MIX = {  # cells of each class in a mosaic; the ready model has trained on all of PBC's other classes
    "pbc": {"neutrophil": 60, "eosinophil": 20, "ig": 17, "erythroblast": 3},
    "raabin": {"neutrophil": 55, "lymphocyte": 28, "monocyte": 8, "eosinophil": 6, "basophil": 3},
}
SCALES = 1, 0.5, 0.3


def count(images, out, **options):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return fusionpipe.count(images=images, out=out, **options)


def save(image, path, zoom=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    Image.fromarray(small).save(path, quality=90)


def tiled(tiles, columns):
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


def has_neighbour(tile):
    """Tell from its stain alone, without the detector, whether a tile shows nucleus away from its middle."""
    density = -np.log(cv2.blur(cv2.resize(tile, (100, 100), interpolation=cv2.INTER_AREA), (3, 3)) + 20.0)
    purple, radius = density[..., 1] - density[..., 2], np.hypot(*(np.indices((100, 100)) - 49.5))
    level = (np.quantile(purple[radius < 20], 0.9) + np.median(purple)) / 2
    return np.count_nonzero(purple[radius > 30] > level) > 40


def unseen(name, rng, alone):
    """Return 100 tiles in the set's mix of classes, which the ready model was not trained on."""
    (pattern, side), trained = SETS[name], set(training_record(READY_FILE)["marks"])
    wanted, tiles = Counter(MIX[name]), []
    for path in rng.permutation(sorted(DATA.glob(pattern))):
        kind = class_key(path.parent.name)
        if wanted[kind] and path.name[0] != "." and content_hash(path.read_bytes())[:MARK] not in trained:
            tile = cv2.resize(decode(path), (side, side))
            if not (alone and has_neighbour(tile)):
                wanted[kind] -= 1
                tiles.append(tile)
    if wanted.total():
        raise SystemExit(f"{name} lacks unseen cells: {dict(+wanted)}. Point FUSIONPIPE_DATA at the whole set.")
    return [tiles[i] for i in rng.permutation(len(tiles))]


def mosaics(folder):
    """Some tiles show an unlabelled neighbour beside their cell. The first two mosaics of each set leave those out."""
    for name, seed in ((name, seed) for name in SETS for seed in range(3)):
        mosaic, side = tiled(unseen(name, np.random.default_rng(seed), alone=seed < 2), 10), SETS[name][1]
        truth = pd.Series(MIX[name]).rename({"ig": "immature granulocyte"})
        for zoom in SCALES:
            save(mosaic, path := folder / f"{name}-{seed}-{zoom}.jpg", zoom)
            cells = count(path, folder / path.stem).query("label != ''")
            x, y = ((cells[a] + cells[b]) / (2 * side * zoom) for a, b in (("left", "right"), ("top", "bottom")))
            off_centre = np.hypot(x % 1 - 0.5, y % 1 - 0.5)
            central = off_centre[off_centre < 0.25].groupby(10 * (y // 1) + x // 1).idxmin()
            found = cells.label.value_counts()
            shares = [100 * own / own.drop("erythroblast", errors="ignore").sum() for own in (found, truth)]
            worst = shares[0].sub(shares[1], fill_value=0).abs().max()
            report(path.stem, counted=len(cells), central=len(central), worst_share_points=worst)


def camera_fields(folder, number):
    """Write distinct 2048x1536 JPEGs of four BCCD smears each, so with about four white cells."""
    rng, paths = np.random.default_rng(0), sorted((DATA / "bccd-originals").glob("*.jpg"))
    for index in range(number):
        save(tiled([decode(path) for path in rng.choice(paths, 4)], 2), folder / f"{index // 25}/{index}.jpg", 1.6)
    return sorted(folder.rglob("*.jpg"))


def clocked(function, *arguments):
    started = np.array([time.perf_counter(), time.process_time()])
    result = function(*arguments)
    return np.array([time.perf_counter(), time.process_time()]) - started, result


def speed(folder):
    """Decoding runs on one core, and `count` on all of them."""
    paths = camera_fields(folder / "fields", 100)
    count(paths[:2], folder / "warm")
    decoding, _ = clocked(lambda: [decode(path).shape for path in paths])
    counting, cells = clocked(count, folder / "fields", folder / "out")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, _ = command("count", images=folder / "fields", out=folder / "out")
    whole = np.array([seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before])
    print(f"100 fields of 3 megapixels, with {len(cells)} cells")
    for title, (wall, cpu) in {"decoding": decoding, "count, called": counting, "count, as a command": whole}.items():
        report(title, seconds=wall, cpu_seconds=cpu, times_decoding=wall / decoding[0], by_cpu=cpu / decoding[1])


def memory(folder):
    smears = sorted((DATA / "bccd-originals").glob("*.jpg"))
    for index in range(100):
        save(decode(smears[index]), folder / f"100/{index}.jpg", 3.2)
    for index in range(1000):
        (folder / f"1000/{index // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"1000/{index // 100}/{index}.jpg").hardlink_to(folder / f"100/{index % 100}.jpg")
    stitched = tiled([decode(path) for path in smears[:192]], 12)
    save(cv2.resize(stitched, (8000, 8000)), folder / "stitched/64-megapixels.jpg")
    for name in "100", "1000", "stitched":
        seconds, peak = command("count", images=folder / name, out=folder / "out")
        report(name, seconds=seconds, peak_GB=peak, cells=len(pd.read_csv(folder / "out/cells.csv")))


def repeats(folder):
    """BCCD's own overlapping smears, and then pairs of views that are cut from its others."""
    with (DATA / "bccd-sources.csv").open() as stream:
        field_of = {Path(row["source"]).stem: row["field"] for row in csv.DictReader(stream)}
    cells = count(DATA / "bccd-originals", folder / "bccd")
    twins = cells[cells.flag.str.startswith("duplicate")]
    pairs = [(Path(row.path).stem, Path(row.flag.partition(" in ")[2]).stem) for row in twins.itertuples()]
    known = [(a, b) for a, b in pairs if a in field_of and b in field_of]
    apart = [(a, b) for a, b in known if field_of[a] != field_of[b]]
    report("bccd", cells=len(cells), repeats=len(pairs), known=len(known), in_smears_not_known_to_overlap=len(apart))
    print(apart)
    rng, involved = np.random.default_rng(0), {name for pair in pairs for name in pair}
    single = cells.drop_duplicates("path", keep=False).query("label != ''").path
    for path in [path for path in single if Path(path).stem not in involved][:60]:
        save(image := decode(DATA / "bccd-originals" / path), folder / "views" / f"a-{path}")
        turn = cv2.getRotationMatrix2D((320, 240), rng.uniform(0, 360), rng.uniform(0.6, 1))
        turn[:, 2] += 80 + rng.uniform(-40, 40, 2)
        again = cv2.GaussianBlur(cv2.warpAffine(image, turn, (800, 640)), (0, 0), rng.uniform(0.5, 2.5))
        again = again * rng.uniform(0.75, 1.1, 3) + rng.normal(0, 3, again.shape)
        save(again.clip(0, 255).astype(np.uint8), folder / "views" / f"b-{path}")
    cells = count(folder / "views", folder / "out")
    report("60 cells, each twice", rows=len(cells), counted=(cells.label != "").sum())


def seams(folder):
    """Split fields into two tiles through the middle of their one cell. Overlaps are in widths of that cell."""
    cells = count(sorted((DATA / "bccd-originals").glob("*.jpg"))[-80:], folder / "whole")
    cells = cells.drop_duplicates("path", keep=False).query("label != '' and left > 9 and right < 630")[:50]
    for overlap in 0, 0.2, 0.4, 0.6, 0.8, 1:
        for row in cells.itertuples():
            image, middle = decode(Path(row.path)), (row.left + row.right) // 2
            reach = round(overlap * (row.right - row.left) / 2)
            save(image[:, : middle + reach], folder / f"{overlap}/{row.Index}-left.jpg")
            save(image[:, middle - reach :], folder / f"{overlap}/{row.Index}-right.jpg")
        counted = count(folder / str(overlap), folder / "out").query("label != ''")
        times = counted.path.str.split("-").str[0].value_counts()
        report(f"overlap {overlap}", cells=len(cells), twice=(times > 1).sum(), never=len(cells) - len(times))


def page(folder):
    """The gallery with 5,000 cells. It repeats one count's fields under other names."""
    from benchmarks.browser import open_browser

    count(sorted((DATA / "bccd-originals").glob("*.jpg"))[:50], folder)
    lines = (folder / "review.html").read_text(encoding="utf-8").split("\n")
    fields = [line for line in lines if 'class="field"' in line]
    cells, at = sum(line.count('"box"') for line in fields), lines.index(fields[0])
    lines[at:at] = [line.replace("BloodImage", f"copy{n}") for n in range(5000 // cells) for line in fields]
    (path := folder / "large.html").write_text("\n".join(lines), encoding="utf-8")
    timer = """const [key, ctrlKey, finish] = arguments, started = performance.now();
        gallery.dispatchEvent(new KeyboardEvent("keydown", {key, ctrlKey, bubbles: true}));
        requestAnimationFrame(() => setTimeout(() => finish(performance.now() - started)));"""
    with open_browser(folder) as browser:
        (seconds, _), _ = clocked(browser.get, path.as_uri())
        report("page", cells=browser.execute_script("return cells.length"), MB=path.stat().st_size / 1e6, load=seconds)

        def press(key, control=False):
            return browser.execute_async_script(timer, key, control)

        moving, relabelling = ([press(key) for _ in range(9)] for key in ("ArrowRight", "0"))
        browser.execute_script("select(order.slice(0, 1000), order[0])")
        many, undoing = press("2"), press("z", True)
        report("ms", move=np.median(moving), relabel=np.median(relabelling), relabel_1000=many, undo_1000=undoing)


PARTS = {part.__name__: part for part in (mosaics, speed, memory, repeats, seams, page)}


def main(workspace, parts=PARTS):
    for name in parts:
        with tempfile.TemporaryDirectory(dir=workspace) as folder:
            PARTS[name](Path(folder).resolve())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    main(None, parser.parse_args().parts)
