"""The morphology block: size, shape, colour and texture of the nucleus and the cytoplasm."""

import cv2
import numpy as np

from fusionpipe.data.cell import SIDE, Cell, find_cell
from fusionpipe.data.stain import density
from fusionpipe.data.segment import contours
from fusionpipe.data.locate import distance_to

SOFT = 1.6

def morphology(cell: Cell) -> np.ndarray:
    """Return the measures named in COLUMNS, as finite float32."""
    return np.nan_to_num(np.array(list(_measure(cell).values()), np.float32), posinf=0, neginf=0)


def outlines(cell: Cell) -> np.ndarray:
    """Return the crop with the nucleus outlined in yellow and the cell in green."""
    picture = cell.plain.copy()
    if cell.found:
        nucleus, body = cell.nucleus, cell.body
        cv2.drawContours(picture, contours(body), -1, (0, 200, 0))
        cv2.drawContours(picture, contours(nucleus), -1, (255, 255, 0))
    return picture


def _measure(cell: Cell) -> dict[str, float]:
    od = density(cell.plain, cell.stain.glass); standard = cell.stain.standardise(od)
    nucleus, body = cell.nucleus, cell.body
    gap, depth, inner = distance_to(nucleus), distance_to(~nucleus), distance_to(~body)
    out = _shape("nucleus", nucleus) | _shape("cell", body)
    out["nucleus_to_cell_ratio"] = nucleus.sum() / body.sum()
    out['frame_area'] = out['nucleus_area'] + 2*np.log(cell.extent);out['frame_cell'] = out['cell_area'] + 2*np.log(cell.extent)
    thick = float(depth.max())
    out["nucleus_thickness"] = np.log(thick + 1)
    out["nucleus_relative_thickness"] = thick / np.sqrt(nucleus.sum())
    out["nucleus_mean_depth"] = np.log(depth[nucleus].mean())
    for share in (0, 30, 50, 70):
        out[f"nucleus_lobes_at_{share}"] = min(len(contours(depth > thick * share / 100)), 5)
    red, green, blue = cv2.split(standard)
    blurs = [green] + [cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (0.8, 1.6, 3.2)]
    soft = cv2.GaussianBlur(standard, (0,0), SOFT)
    red, smooth, blue = cv2.split(soft)
    maps = {"density": smooth, "basophilia": red - 0.72 * smooth, "eosinophilia": blue - 0.38 * smooth}
    maps["hue"] = (blue-red)/(np.abs(red)+np.abs(blue)+0.15)
    bands = {name: blurs[i] - blurs[i + 1] for i, name in enumerate(("fine", "medium", "coarse"))}
    for share in (15, 30, 50, 70):
        mask = body & (smooth > 1.45 * share / 100)
        shape = _shape(f"level{share}", mask if mask.any() else nucleus)
        out |= {k: v for k, v in shape.items() if k.split("_", 1)[1] in ("area", "solidity", "circularity")}
        out[f"level{share}_share"] = mask.sum() / body.sum()
    hull = cv2.convexHull(np.concatenate(contours(nucleus)))
    bay = cv2.fillConvexPoly(np.zeros((SIDE, SIDE), np.uint8), hull, 1).view(bool) & ~nucleus
    out["nucleus_indentation"] = np.log(gap[bay].max(initial=0) + 1)
    out["cytoplasm_width"] = np.log(gap[body].max() + 1)
    slope = cv2.magnitude(cv2.Sobel(blurs[2], -1, 1, 0), cv2.Sobel(blurs[2], -1, 0, 1))
    out["nucleus_edge_sharpness"] = np.log(slope[nucleus & (depth < 1.5)].mean() + 0.01)
    out["cell_edge_sharpness"] = np.log(slope[body & (inner < 4)].mean() + 0.01)
    out["edge_ratio"] = out["cell_edge_sharpness"] - out["nucleus_edge_sharpness"]
    regions = {
        "whole": inner > min(4, inner.max() / 2),
        "rim": (inner > 2) & (inner < 8),
        "nucleus": depth > min(2.5, thick / 2),
        "cytoplasm": (inner > 2) & (gap > 3),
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
        for name, value in zip("rgb", od.reshape(-1,3).take(where,0).mean(0)):
            out[f"{region}_raw{name}"] = value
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
