"""Turn an image file into 8-bit RGB, the same for every lossless form of one picture."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

from fusionpipe.errors import InputError

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
MAX_PIXELS = 64_000_000
MIN_SIDE = 8

# Pillow warns at a larger size than MAX_PIXELS, which is refused here with a clearer message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(InputError):
    """The file is not a whole image that can be used. The message is the reason."""


def decode(source: Path | bytes) -> np.ndarray:
    """Return a file's picture as an upright (height, width, 3) uint8 RGB array."""
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            _check(image)
            return _pixels(image, data)
    except UnidentifiedImageError:
        raise UnreadableImage("not a JPEG, PNG, BMP, TIFF or WebP image") from None
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        raise UnreadableImage(str(error)) from None


def _check(image: Image.Image) -> None:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels; cut it into single fields")
    if min(width, height) < MIN_SIDE:
        raise ValueError(f"{width}x{height} is under the least size of {MIN_SIDE}x{MIN_SIDE}")
    if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
        image.seek(1)
        if image.size == (width, height):  # a smaller second page is a thumbnail
            raise ValueError("a TIFF stack of several pages; save each page as its own file")
        image.seek(0)
    tags = getattr(image, "tag_v2", {})
    if tags.get(PLANAR_CONFIGURATION) == 2 and image.mode.startswith("RGB") and max(tags[BITSPERSAMPLE]) > 8:
        raise ValueError("16-bit colour in separate planes, which the decoders misread; save it as interleaved RGB")


def _pixels(image: Image.Image, data: bytes) -> np.ndarray:
    if image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ())):
        image = _deep_colour(image, data) if image.format != "BMP" else image
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_colour(image: Image.Image, data: bytes) -> Image.Image:
    """Read 16-bit colour with OpenCV: Pillow keeps only the top byte, which leaves 12-bit data nearly black."""
    import cv2

    image.load()  # raises if the file is truncated
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)  # comes upright
    if pixels is None:
        raise ValueError("16-bit colour data that cannot be decoded")
    return Image.fromarray(_to_8_bits(pixels[..., ::-1]))


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale from the least of 8, 10, 12, 14 or 16 bits that holds the brightest value; floats may span 0 to 1."""
    top = pixels.max()
    if not (pixels.min() >= 0 and top < 65536):
        raise ValueError("pixel values outside 0 to 65,535; export it as an 8- or 16-bit image")
    if pixels.dtype.kind == "f" and top <= 1:
        return np.rint(pixels * 255).astype(np.uint8)
    bits = next(bits for bits in (8, 10, 12, 14, 16) if top < 1 << bits)
    return (pixels.astype(np.uint16) >> (bits - 8)).astype(np.uint8)
