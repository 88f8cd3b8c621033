import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fusionpipe.data.decode import UnreadableImage, decode
from fusionpipe.data.synthetic import smear
from fusionpipe.data.views import clahe, mean_clahe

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


def test_planar_16_bit_tiff_is_right_or_refused():
    tifffile.imwrite(
        stream := io.BytesIO(),
        np.moveaxis(RGB, 2, 0).astype(np.uint16) * 16,
        photometric="rgb",
        planarconfig="separate",
    )
    with pytest.raises(UnreadableImage, match="planes"):
        decode(stream.getvalue())


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation(kind):
    exif = Image.Exif()
    exif[274] = 6
    np.testing.assert_array_equal(decode(saved(Image.fromarray(np.rot90(RGB)), kind, exif=exif, lossless=True)), RGB)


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
    np.testing.assert_array_equal(mean_clahe(RGB)[..., 1], equaliser.apply(cv2.blur(GREY, (5, 5))))
