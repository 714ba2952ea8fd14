"""Reads a picture for an Office file."""

import io
from pathlib import Path
from typing import NamedTuple

from chital_cli import InputError
from PIL import ExifTags, Image, ImageOps


class Picture(NamedTuple):
    data: bytes
    kind: str
    pixels: tuple[int, int]


def read_picture(path: Path, formats: tuple[str, ...] = ("PNG", "JPEG", "GIF", "BMP", "TIFF")) -> Picture:
    """The file's own bytes, unless they would show wrongly.

    A phone stores a photograph on its side, with a note to turn it that office programs ignore. python-docx refuses a
    JPEG file that starts with neither of the usual headers, as some from scanners and printers do.
    """
    try:
        data = path.read_bytes()
        with Image.open(io.BytesIO(data), formats=formats) as image:
            image.load()
            kind = str(image.format).lower().replace("mpo", "jpeg")
            is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if is_upright and (kind != "jpeg" or data[6:10] in (b"JFIF", b"Exif")):
                return Picture(data, kind, image.size)
            upright, output = ImageOps.exif_transpose(image), io.BytesIO()
            if kind == "jpeg":
                profile = image.info.get("icc_profile") if image.mode == "RGB" else None
                upright.convert("RGB").save(output, kind, quality=95, icc_profile=profile)
            else:
                upright.save(output, kind)
            return Picture(output.getvalue(), kind, upright.size)
    except (OSError, Image.DecompressionBombError):
        names = f"{', '.join(formats[:-1])} or {formats[-1]}"
        raise InputError(f"{path} is missing, or is not a complete {names} file of a usual size") from None
