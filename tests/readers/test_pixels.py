"""Rules 4 and 5: pixels mean what the file says, and a mask is what differs from its background."""

import struct
import zlib

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from scans import DISC, assert_same_pictures, picture, pixels, save, write_dicom, write_nifti

import btlib
from btlib.data import load_unlabelled

GREY = pixels(0)
DEEP = GREY.astype(np.uint16) * 3  # nearly all in the low byte
COLOUR = np.dstack([DEEP] * 3)


def read(file):
    return load_unlabelled([file], 32).images


def item(**tags):
    (one := pydicom.Dataset()).update(tags)
    return [one]


def test_a_png_with_16_bit_colours_keeps_its_low_byte(tmp_path):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in COLOUR)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    assert_same_pictures(read(tmp_path / "1.png"), [GREY])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (65535 - DEEP, {"photometric": "miniswhite"}),
        (255 - GREY, {"photometric": "miniswhite"}),
        (-GREY.astype(np.float64), {"photometric": "miniswhite"}),
        (GREY / 255, {}),
        (DEEP.astype(np.int16) - 400, {}),
        (DEEP, {"byteorder": ">"}),
        (COLOUR, {}),
        (COLOUR, {"byteorder": ">"}),
        (COLOUR, {"compression": "zlib"}),
        (np.where(GREY.min() == GREY, np.nan, GREY + 1000.0).astype(np.float32), {}),
    ],
)
def test_a_tiff_of_any_type_and_polarity(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "1.tif", values, **options)
    assert_same_pictures(read(tmp_path / "1.tif"), [GREY], tolerance=3)


def test_a_tiff_that_cannot_be_read_faithfully_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", COLOUR.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    with pytest.raises(ValueError, match="save it as plain grey"):
        read(tmp_path / "1.tif")


def test_a_tiffs_spacing_counts_and_its_preview_is_no_slice(tmp_path):
    tifffile.imwrite(tmp_path / "1.tif", GREY[::2], resolution=(100, 50))
    tifffile.imwrite(tmp_path / "1.tif", GREY[::4, ::4], subfiletype=1, append=True)
    assert load_unlabelled([tmp_path / "1.tif"], 8).origins[["height", "width"]].tolist() == [(32, 32)]


def test_each_dicom_frame_has_its_own_spacing_scale_and_place(tmp_path):
    groups = [
        item(
            PixelMeasuresSequence=item(PixelSpacing=[2, 1]),
            PixelValueTransformationSequence=item(RescaleSlope=slope, RescaleIntercept=0),
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, height]),
        )[0]
        for slope, height in [(1, 5), (-1, 0)]
    ]
    data = load_unlabelled([write_dicom(tmp_path / "1", [GREY[::2]] * 2, PerFrameFunctionalGroupsSequence=groups)], 32)
    assert data.origins[["frame", "height", "width"]].tolist() == [(2, 32, 32), (1, 32, 32)]
    assert_same_pictures(data.images[:1], 255 - data.images[1:])


def test_dicoms_padding_value_is_no_intensity(tmp_path):
    header = pydicom.dcmread(file := write_dicom(tmp_path / "1.dcm", np.where(DISC, 65535, DEEP + 500)))
    header.add_new("PixelPaddingValue", "US", 65535)
    header.save_as(file)
    assert_same_pictures(read(file), [np.where(DISC, GREY[~DISC].min(), GREY)])


def test_a_mosaic_and_a_time_series_are_refused_with_a_remedy(tmp_path):
    write_dicom(tmp_path / "a/1.dcm", np.tile(GREY, (3, 3)), ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    nibabel.save(nibabel.Nifti1Image(np.ones((8, 8, 8, 2), np.int16), np.eye(4)), tmp_path / "a/2.nii")
    with pytest.raises(ValueError, match=r"(?s)mosaic.*dcm2niix.*one real volume in each file"):
        btlib.load(tmp_path / "a")


def test_a_nifti_in_colour_turns_grey(tmp_path):
    stack = np.array([pixels(seed) for seed in range(12)])
    values = np.asarray(nibabel.load(write_nifti(tmp_path / "grey.nii", stack)).dataobj, np.uint8)
    colour = np.rec.fromarrays([values] * 3, names="R,G,B")
    nibabel.save(nibabel.Nifti1Image(np.asarray(colour), np.eye(4)), tmp_path / "colour.nii")
    assert_same_pictures(read(tmp_path / "colour.nii"), stack)


def painted(inside, outside):
    return Image.fromarray(np.where(DISC[..., None], inside, outside).squeeze().astype(np.uint8))


def with_palette(colours):
    (image := painted(1, 0).convert("P")).putpalette(colours)
    return image


MASKS = {
    "palette.png": with_palette([120, 120, 120, 6, 230, 230]),
    "black palette.png": with_palette([0, 0, 0, 0, 0, 0]),
    "viridis.png": painted((253, 231, 36), (68, 1, 84)),
    "viridis.jpg": painted((253, 231, 36), (68, 1, 84)),
    "faint blue.png": painted((0, 0, 1), (0, 0, 0)),
    "inverted.png": painted(0, 255),
    "ink on glass.png": painted((0, 0, 0, 255), (0, 0, 0, 0)),
    "grey.jpg": painted(100, 0),
    "lossy.webp": painted(255, 0),
    "one bit.tif": Image.fromarray(DISC),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_what_differs_from_its_background(tmp_path, name):
    save(tmp_path / "a/1.png", picture(0, 32))
    save(tmp_path / f"a/1_mask.{name.partition('.')[2]}", MASKS[name])
    assert np.array_equal(btlib.load(tmp_path / "a", 32).masks[0], DISC)


def test_a_mask_of_one_colour_is_empty_unless_it_is_white_and_then_it_is_reported(tmp_path):
    for number, colour in enumerate([(68, 1, 84), "white"]):
        save(tmp_path / f"a/{number}.png", picture(number))
        save(tmp_path / f"a/{number}_mask.png", Image.new("RGB", (96, 96), colour))
    with pytest.warns(UserWarning, match=r"nearly all tumour\): 1_mask\.png\.$"):
        assert btlib.load(tmp_path / "a").masks.mean(axis=(1, 2)).tolist() == [0, 1]
