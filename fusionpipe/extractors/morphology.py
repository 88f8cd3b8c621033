"""The morphology block: size, shape, colour and texture of the nucleus and the cytoplasm."""

import cv2
import numpy as np

from fusionpipe.data.cell import SIDE, Cell, find_cell
from fusionpipe.extractors.segment import contours, distance_to, segment


def morphology(cell: Cell) -> np.ndarray:
    """Return the measures named in COLUMNS, as finite float32."""
    return np.nan_to_num(np.array(list(_measure(cell).values()), np.float32), posinf=0, neginf=0)


def outlines(cell: Cell) -> np.ndarray:
    """Return the crop with the nucleus outlined in yellow and the cell in green."""
    picture = cell.plain.copy()
    if cell.found:
        nucleus, body = segment(cell)
        cv2.drawContours(picture, contours(body), -1, (0, 200, 0))
        cv2.drawContours(picture, contours(nucleus), -1, (255, 255, 0))
    return picture


def _measure(cell: Cell) -> dict[str, float]:
    nucleus, body = segment(cell)
    gap, depth = distance_to(nucleus), distance_to(~nucleus)
    out = _shape("nucleus", nucleus) | _shape("cell", body)
    out["nucleus_to_cell_ratio"] = nucleus.sum() / body.sum()
    thick = float(depth.max())
    out["nucleus_thickness"] = np.log(thick + 1)
    out["nucleus_relative_thickness"] = thick / np.sqrt(nucleus.sum())
    out["nucleus_mean_depth"] = np.log(depth[nucleus].mean())
    for share in (0, 30, 50, 70):
        out[f"nucleus_lobes_at_{share}"] = min(len(contours(depth > thick * share / 100)), 5)
    red, green, blue = cv2.split(cell.standard)
    maps = {"density": green, "basophilia": red - 0.72 * green, "eosinophilia": blue - 0.38 * green}
    blurs = [green] + [cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2)]
    bands = {name: blurs[i] - blurs[i + 1] for i, name in enumerate(("fine", "medium", "coarse"))}
    regions = {
        "nucleus": depth > min(2.5, thick / 2),
        "cytoplasm": body & (gap > 2.5),
        "perinuclear": (gap > 2.5) & (gap <= 6),
        "periphery": (gap > 6) & (gap <= 12),
    }
    for region, mask in regions.items():
        where = np.flatnonzero(mask if mask.sum() >= 8 else (gap > 0) & (gap <= 3))
        where = where if len(where) else np.arange(SIDE)
        ranks = (np.array([0.1, 0.5, 0.9]) * len(where)).astype(int)
        for name, values in maps.items():
            for share, value in zip((10, 50, 90), np.sort(values.take(where))[ranks], strict=True):
                out[f"{region}_{name}_p{share}"] = value
        for name, values in bands.items():
            low, mid, high = np.sort(values.take(where))[ranks]
            out[f"{region}_{name}_granularity"] = np.log(high - low + 0.003)
            out[f"{region}_{name}_granule_skew"] = (high + low - 2 * mid) / (high - low + 0.003)
    for name, value in zip(("red", "green", "blue"), cell.stain.nucleus, strict=True):
        out[f"raw_nucleus_{name}"] = value
    return out


def _shape(name: str, mask: np.ndarray) -> dict[str, float]:
    parts = contours(mask)
    area = float(mask.sum())
    hull = cv2.convexHull(np.concatenate(parts))
    perimeter = sum(cv2.arcLength(part, True) for part in parts) + 1
    m = cv2.moments(mask.view(np.uint8))
    spread = m["mu20"] + m["mu02"] + 1
    return {
        f"{name}_area": np.log(area),
        f"{name}_perimeter": np.log(perimeter),
        f"{name}_hull_area": np.log(cv2.contourArea(hull) + 1),
        f"{name}_solidity": min(area / (cv2.contourArea(hull) + 1), 1.1),
        f"{name}_circularity": min(4 * np.pi * area / perimeter**2, 1.1),
        f"{name}_convexity": cv2.arcLength(hull, True) / perimeter,
        f"{name}_elongation": np.hypot(m["mu20"] - m["mu02"], 2 * m["mu11"]) / spread,
        f"{name}_spread": np.log(spread / area**2),
    }


COLUMNS: tuple[str, ...] = tuple(_measure(find_cell(np.zeros((8, 8, 3), np.uint8))))
