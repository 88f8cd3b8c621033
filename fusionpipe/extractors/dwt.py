"""Statistics of one level of the Haar wavelet transform, as PyWavelets' `dwt2` gives it."""

import cv2
import numpy as np

BANDS = ("approximation", "horizontal", "vertical", "diagonal")
COLUMNS = tuple(f"dwt_{band}_{name}" for band in BANDS for name in ("mean", "std", "variance"))


def dwt(image: np.ndarray) -> np.ndarray:
    """Return the mean, standard deviation and variance of each sub-band of the grey image."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = cv2.copyMakeBorder(grey, 0, grey.shape[0] % 2, 0, grey.shape[1] % 2, cv2.BORDER_REPLICATE)
    a, b, c, d = (grey[y::2, x::2].astype(np.int16) for y in (0, 1) for x in (0, 1))
    bands = a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d
    mean, std = np.array([cv2.meanStdDev(band) for band in bands]).reshape(4, 2).T / 2
    return np.stack([mean, std, std**2], 1).ravel().astype(np.float32)
