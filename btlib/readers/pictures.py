"""PNG, JPEG, TIFF and other pictures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from btlib.readers.scan import Scan, check_pixels

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")
LUMINANCE = np.array([299, 587, 114])  # thousandths of red, green and blue
WHITE_IS_ZERO = 0
# Pillow keeps only the high byte of 16-bit colours. Told the opposite byte order, it keeps the low one.
OPPOSITE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B"}


def read_picture(path: Path, is_mask: bool = False) -> Scan:
    try:
        stored = Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        if path.suffix.lower() not in (".tif", ".tiff"):
            raise ValueError("it is empty, damaged or no picture") from None
        return _read_unusual_tiff(path)
    with stored:
        description = f"{stored.format} {stored.mode}"
        across, down = map(float, stored.info.get("dpi", (1, 1))) if stored.format == "TIFF" else (1, 1)
        check_pixels([page.size for page in _pages(stored)])
        stored.draft("L", None)  # a JPEG need not decode its colours
        frames = [_values(page, path, is_mask) for page in _pages(stored)]
        return Scan(frames, description, across / down if across > 0 and down > 0 else 1)


def _pages(stored: Image.Image) -> Iterator[Image.Image]:
    """Every page or frame, apart from those that the file marks as previews."""
    for page in [stored] if stored.format == "MPO" else ImageSequence.Iterator(stored):
        if not (page.tell() and getattr(page, "tag_v2", {}).get(Tag.NewSubfileType, 0) & 1):
            yield page


def _values(page: Image.Image, path: Path, is_mask: bool) -> np.ndarray:
    tags = getattr(page, "tag_v2", {})
    has_16_bits = 16 in tags.get(Tag.BitsPerSample, ()) or any(
        ";16B" in str(tile.args) for tile in getattr(page, "tile", ())
    )
    if page.mode.startswith("RGB") and has_16_bits:
        return _deep_colour(page, path, is_planar=tags.get(Tag.PlanarConfiguration) == 2)
    is_inverted = tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO
    page = ImageOps.exif_transpose(page)
    if page.mode.startswith(("I", "F")):  # converting would clip these to 8 bits, and Pillow does not invert them
        values = np.asarray(page)
        return np.nanmax(values) - values.astype(np.float32) if is_inverted else values
    if is_mask and page.mode in ("1", "P", "L"):
        return np.asarray(page, np.uint8)
    if is_mask:  # not rounded, so that every colour stays apart
        colours = np.asarray(page.convert("RGBA"))
        return np.where(colours[..., 3], colours[..., :3] @ LUMINANCE / 1000, -255)
    if page.has_transparency_data:
        page = Image.alpha_composite(Image.new("RGBA", page.size, "black"), page.convert("RGBA"))
    return np.asarray(page if page.mode == "L" else page.convert("L"))


def _deep_colour(page: Image.Image, path: Path, is_planar: bool) -> np.ndarray:
    with Image.open(path) as twin:
        twin.seek(page.tell())
        for number, tile in enumerate(twin.tile):
            layout, *others = [tile.args] if isinstance(tile.args, str) else tile.args or ()
            if is_planar or not layout.startswith("RGB"):
                raise ValueError("its channels have 16 bits in a layout that cannot be read; save it as plain grey")
            twin.tile[number] = tile._replace(args=(layout[:-3] + OPPOSITE_ORDER[layout[-3:]], *others))
        high, low = (np.asarray(ImageOps.exif_transpose(each), np.float32) for each in (page, twin))
    return (256 * high + low)[..., :3] @ LUMINANCE / 1000


def _read_unusual_tiff(path: Path) -> Scan:
    """Pillow lacks some types of number, such as NumPy's float64."""
    import tifffile  # slow to import, and rarely needed

    with tifffile.TiffFile(path) as stored:
        pages = [page.aspage() for page in stored.pages]
        check_pixels([page.shape for page in pages])
        if any(page.ndim != 2 for page in pages):
            raise ValueError("its pages have several channels of an unusual type; save it as plain grey")
        return Scan([page.asarray() * (-1.0 if page.photometric == WHITE_IS_ZERO else 1.0) for page in pages], "TIFF")
