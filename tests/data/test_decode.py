import io

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fusionpipe.cells.picture import ENHANCE, clahe
from fusionpipe.data.decode import UnreadableImage, decode
from fusionpipe.data.depth import find_scales, find_whites
from fusionpipe.data.synthetic import smear

RGB = smear("monocyte", np.random.default_rng(0))
GREY = RGB[..., 1]


def saved(image, kind, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "RGB"), ("PNG", "RGBA"), ("BMP", "RGB"), ("TIFF", "RGB"), ("TIFF", "CMYK"), ("WEBP", "RGB")],
)
def test_lossless_forms_decode_alike(kind, mode):
    np.testing.assert_array_equal(decode(saved(Image.fromarray(RGB).convert(mode), kind, lossless=True)), RGB)


@pytest.mark.parametrize("mode", ["L", "LA", "P"])
def test_grey_and_palette(mode):
    np.testing.assert_array_equal(decode(saved(Image.fromarray(GREY).convert(mode), "PNG")), np.dstack([GREY] * 3))


@pytest.mark.parametrize("factor", [1, 16, 4095 / 255, 256, 257])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("picture", [RGB, GREY], ids=["colour", "grey"])
def test_deep_files_decode_as_their_8_bit_picture(factor, suffix, picture):
    deep = np.rint(np.atleast_3d(picture)[..., ::-1] * float(factor)).astype(np.uint16)
    assert (decode(cv2.imencode(suffix, deep)[1].tobytes()) == np.atleast_3d(picture)).all()


def tiff(*pages, **options):
    with tifffile.TiffWriter(stream := io.BytesIO(), **options) as writer:
        for pixels, settings in pages:
            writer.write(pixels, **settings)
    return stream.getvalue()


PLANES, DEEP, COLOUR = np.moveaxis(RGB, 2, 0), RGB.astype(np.uint16) * 16, {"photometric": "rgb"}
RAMPS = [np.outer(np.arange(3) == channel, np.arange(256)).astype(np.uint8) for channel in (2, 1, 0)]
CHANNELS = {"axes": "CYX", "Channel": {"Color": [0xFFFF, 0xFF00FF, 0xFF0000FF - 2**32]}}
TIFFS = {
    "thumbnail first": tiff((RGB[::4, ::4], {}), (RGB, {})),
    "thumbnail last": tiff((RGB, {}), (RGB[::4, ::4], {"subfiletype": 1})),
    "deep planes": tiff((np.moveaxis(DEEP, 2, 0), COLOUR | {"planarconfig": "separate"})),
    "OME, blue first": tiff((PLANES[::-1], {"photometric": "minisblack", "metadata": CHANNELS}), ome=True),
    "ImageJ": tiff((PLANES, {"metadata": {"axes": "CYX"}}), imagej=True),
    "ImageJ, blue first": tiff((PLANES[::-1], {"metadata": {"axes": "CYX", "LUTs": RAMPS}}), imagej=True),
    "float to 1": tiff((np.float32(RGB / 255), COLOUR)),
    "float to 255": tiff((np.float64(RGB), COLOUR)),
    "empty alpha": tiff((np.dstack([RGB, 0 * GREY]), COLOUR)),
    "deep alpha": tiff((np.dstack([DEEP, np.full(GREY.shape, 4095, np.uint16)]), COLOUR)),
    "big, tiled, big-endian": tiff((DEEP, {"tile": (64, 64), "compression": "lzw"}), bigtiff=True, byteorder=">"),
}


@pytest.mark.parametrize("name", TIFFS)
def test_every_layout_of_a_tiff_gives_its_picture(name):
    np.testing.assert_array_equal(decode(TIFFS[name]), RGB)


@pytest.mark.parametrize("pixels", [~GREY, ~(GREY.astype(np.uint16) * 257), np.float32(1 - GREY / 255)])
def test_white_is_zero(pixels):
    np.testing.assert_array_equal(decode(tiff((pixels, {"photometric": "miniswhite"})))[..., 0], GREY)


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("P", None), ("LA", None), ("YCbCr", "jpeg")])
def test_other_tiffs_decode_as_pillow_shows_them(mode, compression):
    data = saved(Image.fromarray(RGB).convert(mode), "TIFF", compression=compression)
    np.testing.assert_array_equal(decode(data), Image.open(io.BytesIO(data)).convert("RGB"))


def test_channels_that_are_no_colours_are_refused():
    with pytest.raises(UnreadableImage, match="2 channels"):
        decode(tiff((PLANES[:2], {"metadata": {"axes": "CYX"}}), imagej=True))


def test_16_bit_png_keeps_its_alpha():
    alpha = np.where(GREY > 150, 0, 65535).astype(np.uint16)
    expected = np.where(alpha[..., None], RGB, 255)
    np.testing.assert_array_equal(decode(bytes(imagecodecs.png_encode(np.dstack([DEEP, alpha])))), expected)


def test_heic_comes_upright():
    exif = Image.Exif()
    exif[274] = 6
    turned = pillow_heif.from_bytes("RGB", RGB.shape[:2], np.rot90(RGB).tobytes())
    turned.save(stream := io.BytesIO(), quality=90, exif=exif.tobytes())
    assert np.abs(decode(stream.getvalue()) - RGB.astype(int)).mean() < 3
    with pytest.raises(UnreadableImage, match="HEIC"):
        decode(stream.getvalue()[:24])


@given(st.integers(0, 238), st.integers(0, 318), st.integers(4096, 65535))
def test_hot_pixels_change_no_others(row, column, value):
    deep = DEEP.copy()
    deep[row : row + 2, column] = value
    assert (decode(tiff((deep, {}))) != RGB).any(2).sum() <= 2


@given(st.floats(100, 20_000), st.lists(st.floats(1, 3), min_size=1, max_size=20))
def test_one_camera_has_one_white(level, exposures):
    tops = [level * exposure for exposure in exposures]
    (white,) = set(find_whites(tops))
    assert max(tops) / 1.05 <= white < 4 * max(tops)
    assert find_whites([min(tops) * 0.9], find_scales(tops)) == [white]


def test_two_cameras_keep_their_own_depths():
    assert find_whites([3900, None, 60_000, 900, 0.9]) == [4096, None, 65536, 4096, 1]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(kind, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[274] = orientation
    data = saved(image, kind, exif=image.getexif(), lossless=True)
    np.testing.assert_array_equal(decode(data), ImageOps.exif_transpose(image))


@given(st.sampled_from(["JPEG", "PNG", "BMP", "TIFF", "WEBP"]), st.floats(0, 0.98))
def test_a_truncated_image_is_never_half_decoded(kind, share):
    data = saved(Image.fromarray(RGB), kind)
    with pytest.raises(UnreadableImage):
        decode(data[: int(share * len(data))])


def test_limits_and_stacks_are_refused():
    with pytest.raises(UnreadableImage, match="over the limit"):
        decode(saved(Image.new("1", (9000, 9000)), "PNG"))
    with pytest.raises(UnreadableImage, match="stack"):
        decode(saved(Image.fromarray(RGB), "TIFF", save_all=True, append_images=[Image.fromarray(RGB)]))


def test_enhancement_works_on_each_channel():
    equaliser = cv2.createCLAHE(2.0, (8, 8))
    np.testing.assert_array_equal(clahe(RGB)[..., 1], equaliser.apply(GREY.copy()))
    np.testing.assert_array_equal(ENHANCE["mean-clahe"](RGB)[..., 1], equaliser.apply(cv2.blur(GREY, (5, 5))))


def test_a_stray_file_of_more_bits_does_not_darken_a_set():
    assert find_whites([3900, 3500, 25_000]) == [4096, 4096, 65536]
    assert find_whites([3900, 3500, 15_000]) == [4096, 4096, 16384]
    assert find_whites([3900, 60_000, 25_000, 26_000]) == [4096, 65536, 65536, 65536]
