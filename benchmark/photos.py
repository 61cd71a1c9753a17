"""Photos and label images. They stay encoded until they are needed, so memory does not grow with their number."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from urbanbench.benchmark.errors import reading

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".ppm", ".pgm", ".bmp", ".webp")
LEAST_PHOTOS = 3  # of a reconstruction


@dataclass(frozen=True)
class Photo:
    path: Path
    as_stored: bool = False  # ignore EXIF rotation, as structure-from-motion programs do
    rectified: bool = False  # shows a facade square on, and so needs no pose

    def source(self) -> Path | BinaryIO:
        return self.path

    @contextmanager
    def opened(self) -> Iterator[Image.Image]:
        with reading(self.path), Image.open(self.source()) as image:
            yield image

    @property
    def size(self) -> tuple[int, int]:
        with self.opened() as image:
            on_its_side = not self.as_stored and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
            return image.size[::-1] if on_its_side else image.size

    def upright(self, image: Image.Image) -> Image.Image:
        return image if self.as_stored else ImageOps.exif_transpose(image)

    def pixels(self, longest: int | None = None) -> np.ndarray:
        """8-bit RGB, shrunk so that neither side exceeds `longest`."""
        with self.opened() as image:
            if longest:
                width, height = (side * longest // max(image.size) + 1 for side in image.size)
                image.draft(None, (width, height))
            image = self.upright(image)
            if image.mode.startswith("I"):  # 16-bit grey, which a plain conversion would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB")
            if longest:
                image.thumbnail((longest, longest), Image.Resampling.BILINEAR)
            return np.asarray(image)


def photos_in(folder: Path) -> dict[str, Path]:
    """By their stems in lower case."""
    paths = sorted(folder.glob("[!.]*"), reverse=True)
    return {path.stem.lower(): path for path in paths if path.suffix.lower() in SUFFIXES}
