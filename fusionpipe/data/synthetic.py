"""Draw synthetic smears for the demo and the tests. They show that the pipeline runs, and nothing about blood."""

from pathlib import Path

import cv2
import numpy as np

KINDS = {  # cell radius, lobes, lobe radius, cytoplasm colour, granules
    "neutrophil": (34, 4, 10, (222, 190, 214), 0),
    "eosinophil": (35, 2, 14, (226, 160, 184), 120),
    "lymphocyte": (24, 1, 19, (170, 178, 226), 0),
    "monocyte": (42, 2, 21, (186, 184, 216), 0),
}


def smear(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Return a 320x240 RGB field of red cells with one white cell."""
    image = np.full((240, 320, 3), rng.integers(215, 235, 3), np.uint8)

    def blob(centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
        axes = np.maximum(1, radius * rng.uniform(0.85, 1.15, 2)).astype(int).tolist()
        shade = (np.array(colour) + rng.normal(0, 4, 3)).tolist()
        cv2.ellipse(image, centre.astype(int).tolist(), axes, rng.uniform(0, 180), 0, 360, shade, -1, cv2.LINE_AA)

    for centre in rng.uniform(0, (320, 240), (28, 2)):
        blob(centre, 20, (208, 160, 160))
        blob(centre, 8, (218, 192, 190))
    radius, lobes, lobe, colour, granules = KINDS[kind]
    centre = rng.uniform((60, 60), (260, 180))
    blob(centre, radius, colour)
    for offset in rng.normal(0, radius / 2.6, (granules, 2)).clip(-0.7 * radius, 0.7 * radius):
        blob(centre + offset, 2, (205, 100, 125))
    for angle in rng.uniform(0, 7) + np.arange(lobes) * 1.4:
        blob(centre + 0.65 * (radius - lobe) * np.array([np.cos(angle), np.sin(angle)]), lobe, (105, 60, 170))
    return (cv2.GaussianBlur(image, (0, 0), 1) + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def write_smears(folder: Path, train: int = 50, test: int = 12, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        for kind in KINDS if count else ():
            (folder / split / kind).mkdir(parents=True)
            for number in range(count):
                data = cv2.imencode(".jpg", smear(kind, rng)[..., ::-1])[1]
                (folder / split / kind / f"synthetic_{split}_{kind}_{number:03}.jpg").write_bytes(data)
