"""Self-contained HTML pages. Every value is escaped."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusionpipe.data.decode import UnreadableImage, decode
from fusionpipe.files import write_text


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def thumbnail(path: Path, draw: Callable[[np.ndarray], np.ndarray] = lambda image: image, side: int = 160) -> str:
    """Return a small JPEG of the image as a data URI, or '' if it is no longer there."""
    try:
        image = draw(decode(path))
    except UnreadableImage:
        return ""
    size = [max(1, round(length * side / max(image.shape[:2]))) for length in image.shape[1::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return data_uri(cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes(), "jpeg")


def render(path: Path, **values: Any) -> Path:
    """Fill the template of the same name as `path`, and write it there."""
    environment = Environment(loader=PackageLoader("fusionpipe.report"), autoescape=True, undefined=StrictUndefined)
    write_text(path, environment.get_template(path.name).render(values))
    return path
