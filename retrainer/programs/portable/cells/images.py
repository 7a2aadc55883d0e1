"""A cell that holds a picture: Base64 or bytes from a caller, or in a job the name of a stored file."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_PIXELS = 70_000_000
HASH_LENGTH = 24
# A picture's hash, after that of the picture of which it is a near copy, if it is one.
STORED_NAME = re.compile(r"(?:[0-9a-f]{24}-)?([0-9a-f]{24})\.[a-z]+")
# The folder of those files. Only a job sets it, so no request can name one.
STORE_VARIABLE = "RETRAINER_IMAGES"
# Others, such as EPS, would have Pillow start a program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
_HIGHEST_OF_12_BITS = 4095
# Floats and 32-bit integers have no scale of their own: white, by the highest value that it leaves room for.
_FULL_SCALES = {"F": {2: 1, 510: 255}, "I": {255: 255, _HIGHEST_OF_12_BITS: _HIGHEST_OF_12_BITS}}


class ImageError(ValueError):
    """Its text follows the picture's name, as in "is cut short"."""


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_LENGTH]


def stored_file(cell: Any) -> Path | None:
    folder = os.environ.get(STORE_VARIABLE)
    return Path(folder, cell) if folder and isinstance(cell, str) and STORED_NAME.fullmatch(cell) else None


def content_of(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    if file := stored_file(cell):
        return file.read_bytes()
    try:
        return base64.b64decode(re.sub(r"^data:[\w/.+-]*;base64,|\s", "", cell), validate=True)
    except (ValueError, TypeError):
        raise ImageError("is not Base64, and a path or a URL is not read") from None


def hash_of(cell: Any) -> str:
    file = stored_file(cell)
    return file.stem[-HASH_LENGTH:] if file else content_hash(content_of(cell))


@contextmanager
def opened(content: bytes) -> Iterator[Any]:
    """Pillow's image, of which only the header has been read. Raises ImageError, also for the block."""
    from PIL import Image, UnidentifiedImageError

    formats: tuple[str, ...] = _FORMATS
    if content[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
        formats = ("AVIF", "HEIF")
    too_large = f"has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings():
            # About a size that is refused below, and about EXIF that it passes over.
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(content), formats=formats)
        if image.width * image.height > MAX_PIXELS:
            raise ImageError(too_large)
        yield image
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(too_large) from None
    except UnidentifiedImageError:
        raise ImageError("is not a picture") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError):
        raise ImageError("is cut short or damaged") from None


def as_seen(image: Any, side: int) -> Any:
    """Upright, in RGB, and over white. A large JPEG is decoded at a scale that still gives `side` pixels."""
    import numpy as np
    from PIL import Image, ImageOps

    image.draft(None, (side, side))
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        # Pillow would clip these at 255. Many cameras put 12 bits in a file of 16.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        tops = _FULL_SCALES.get(image.mode, {_HIGHEST_OF_12_BITS: _HIGHEST_OF_12_BITS})
        top = next((scale for highest, scale in tops.items() if values.max() <= highest), 65535)
        image = Image.fromarray((values * (255 / top)).round().clip(0, 255).astype(np.uint8))
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def picture_in(cell: Any, side: int) -> Any:
    with opened(content_of(cell)) as image:
        return as_seen(image, side)


def squeezed(cell: Any, side: int) -> Any:
    """An array of all of it as a square, since a crop could cut off what matters."""
    import numpy as np

    return np.asarray(picture_in(cell, side).resize((side, side)))
