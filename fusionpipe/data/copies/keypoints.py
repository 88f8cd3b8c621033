"""Blobs and saddles, described so that rotation, mirroring, zoom, brightness and contrast do not matter."""

import cv2
import numpy as np

MAX_KEYPOINTS = 80
STEP = 2 ** (1 / 3)
SIGMAS = (1.2 * STEP ** np.arange(8)).astype(np.float32)
MIN_RESPONSE = 0.2  # grey levels

# A descriptor holds the low angular harmonics of four rings around the point; radii are in sigmas.
RADII = np.array([1.5, 3.0, 4.5, 6.0], np.float32)
ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False, dtype=np.float32)
RINGS = RADII[:, None] * np.exp(1j * ANGLES)
HARMONICS = np.arange(6, dtype=np.float32)
FOURIER = np.exp(-1j * ANGLES[:, None] * HARMONICS) * np.maximum(HARMONICS, 0.5) ** 0.75
KEPT = np.arange(2, 6)[:, None] >= HARMONICS
LENGTH = 127  # of every descriptor, stored as int8


def find_keypoints(thumbnail: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rows of (x, y, sigma, angle, handedness of +1 or -1), and a 32-byte descriptor for each."""
    grey = thumbnail.astype(np.float32)
    blurred = np.stack([cv2.GaussianBlur(grey, (2 * int(3 * sigma) + 1,) * 2, float(sigma)) for sigma in SIGMAS])
    x, y, level = _detect(blurred, mask)
    if not len(x):
        return np.empty((0, 5), np.float32), np.empty((0, 32), np.int8)
    sigma = SIGMAS[0] * STEP**level
    height, width = grey.shape
    offsets = sigma[:, None] * RINGS.ravel()
    columns = np.clip(x[:, None] + offsets.real, 0, width - 1)
    rows = np.clip(y[:, None] + offsets.imag, 0, height - 1) + height * np.rint(level)[:, None]
    samples = cv2.remap(blurred.reshape(-1, width), columns, rows, cv2.INTER_LINEAR)
    angle, handedness, descriptors = _describe(samples)
    return np.stack([x, y, sigma, angle, handedness], axis=1), descriptors


def _detect(blurred: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return x, y and level of the strongest peaks of the Hessian's determinant in scale space."""
    levels, height, width = blurred.shape
    tall = blurred.reshape(-1, width)
    xx, yy, xy = (cv2.Sobel(tall, -1, *order, scale=0.25) for order in ((2, 0), (0, 2), (1, 1)))
    response = cv2.sqrt(cv2.absdiff(xx * yy, xy * xy)).reshape(blurred.shape) * SIGMAS[:, None, None] ** 2
    around = cv2.dilate(response.reshape(-1, width), None).reshape(blurred.shape)
    highest = np.maximum(np.maximum(around[:-2], around[1:-1]), around[2:])
    peaks = np.flatnonzero(response[1:-1] >= highest) + height * width
    _, y, x = np.unravel_index(peaks, blurred.shape)
    clear = cv2.erode(mask, np.ones((5, 5), np.uint8))
    busy = cv2.blur(response[2], (21, 21)).ravel()  # ranks by local contrast, or a caption would take every place
    response = response.ravel()
    peaks = peaks[(clear[y, x] > 0) & (response[peaks] > MIN_RESPONSE)]
    peaks = peaks[np.argsort(-response[peaks] / (busy[peaks % busy.size] + 1) ** 0.75, kind="stable")[:MAX_KEYPOINTS]]

    strides = np.array([[1], [width], [width * height]])
    before, after = response[peaks - strides], response[peaks + strides]
    vertex = 0.5 * (after - before) / (2 * response[peaks] - before - after + 1e-6)
    return (np.unravel_index(peaks, (levels, height, width))[::-1] + vertex).astype(np.float32)


def _describe(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn each patch until its first harmonic is real, and mirror it until its second leans one way."""
    samples = samples - samples.mean(axis=1, keepdims=True)
    spectrum = (samples.reshape(-1, len(ANGLES)) @ FOURIER).reshape(len(samples), len(RADII), -1)
    angle = -np.angle(spectrum[:, :, 1].sum(axis=1))
    spectrum *= np.exp(1j * angle[:, None, None] * HARMONICS)
    handedness = np.copysign(1, spectrum[:, :, 2].imag.sum(axis=1))
    values = np.hstack([spectrum.real[:, KEPT], spectrum.imag[:, KEPT & (HARMONICS > 0)] * handedness[:, None]])
    values *= LENGTH / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6)
    return angle, handedness, np.rint(values).astype(np.int8, order="C")
