"""Maps the class codes in a user's files to consecutive labels."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from urbanbench.benchmark.errors import UserError, note, reading, unknown_name
from urbanbench.benchmark.types import VOID, Classes
from urbanbench.datasets.facade_classes import FACADE_CLASSES
from urbanbench.formats.class_codes import ASPRS, LABEL_FIELDS
from urbanbench.formats.class_tables import EXAMPLE, Code, as_code, parse_codes, read_table
from urbanbench.formats.clouds.columns import PointFile, plain_name
from urbanbench.formats.labelled.codes import las_layout_of

MAX_CLASSES = 255
MAX_CODES_SHOWN = 10
CODE_LIMIT = 2**31
OFTEN_UNLABELLED = (0, -1, 255, "unlabelled", "unlabeled", "unknown", "void", "none")
FIRST_HUE = 0.75
HUE_STEP = 0.382  # the golden angle, in turns, which keeps any number of hues apart
USUAL_COLOURS = {
    **dict(zip(FACADE_CLASSES.names, FACADE_CLASSES.colours, strict=True)),
    "ground": (190, 160, 110),
    "building": (220, 70, 50),
    "facade": (220, 70, 50),
    "low vegetation": (170, 225, 110),
    "medium vegetation": (70, 180, 70),
    "high vegetation": (20, 110, 50),
    "vegetation": (50, 150, 60),
    "water": (50, 120, 230),
    "other": (150, 150, 170),
    "unclassified": (150, 150, 170),
}

IgnoredCodes = list[Code] | Code | None  # as the user may write them


class PointCodes(NamedTuple):
    """The class code of each point, dictionary-encoded."""

    distinct: list[Code | None]  # None stands for a point with no code
    indices: np.ndarray  # (n,) into `distinct`


def label_fields(cloud: PointFile) -> list[str]:
    """The fields that look like labels, by their names. One that is all zero holds none."""
    candidates = [name for name in cloud.named if name in LABEL_FIELDS]
    return [name for name in candidates if np.asarray(cloud.named[name]).any()]


def latest_label_field(cloud: PointFile) -> str | None:
    """Of a file that some program has labelled. `predict` adds `label` to a PLY that may have a classification."""
    fields = label_fields(cloud)
    return next((name for name in ("label", "classification", *fields) if name in fields), None)


def asprs_codes(cloud: PointFile) -> np.ndarray:
    """The file's own classes, taken to be ASPRS's. All are 0 if it has none."""
    name = "classification" if las_layout_of(cloud) else latest_label_field(cloud)
    return np.zeros(len(cloud), np.uint8) if name is None else np.asarray(cloud.named[name])


def find_label_field(cloud: PointFile, wanted: str | None) -> str:
    """The field that the user named, or else the only one that looks like labels."""
    if wanted is not None:
        name = plain_name(wanted)
        if name not in cloud.named:
            raise ValueError(unknown_name("label field", wanted, cloud.named))
        return name
    found = label_fields(cloud)
    if len(found) == 1:
        return found[0]
    hint = "name the field with dataset.label=NAME"
    if found:
        raise ValueError(f"both {' and '.join(found)} could be the labels: {hint}")
    raise ValueError(f"no labels among {', '.join(cloud.named)}: {hint}")


def encode_codes(values: np.ndarray, field: str) -> PointCodes:
    """From the values of a label field. An empty cell's code is None, and text has no case."""
    if values.dtype == np.uint8:  # counting is faster than the sort in np.unique
        is_present = np.bincount(values, minlength=256) > 0
        index_of_code = (np.cumsum(is_present) - 1).astype(np.uint8)
        return PointCodes([*np.flatnonzero(is_present).tolist()], index_of_code[values])

    distinct, indices = np.unique(values, return_inverse=True)
    if values.dtype.kind == "U":
        texts = [as_code(text) if text else None for text in distinct.tolist()]
        return PointCodes(texts, indices)

    is_fractional = (distinct != np.round(distinct)) & ~np.isnan(distinct)
    is_too_large = np.abs(distinct) >= CODE_LIMIT
    invalid = distinct[is_fractional | is_too_large]
    if invalid.size:
        raise ValueError(f"{field} holds {invalid[0]:g}, which is not a class code")
    numbers: list[Code | None] = [None if np.isnan(code) else int(code) for code in distinct]
    return PointCodes(numbers, indices)


class ClassTable:
    """Each class has one or more codes, and is written back as its first."""

    def __init__(self, codes_by_class: Mapping[str, Sequence[Code]], ignored: Sequence[Code]) -> None:
        self.label_of: dict[Code | None, int] = dict.fromkeys([None, *ignored], VOID)
        for label, (name, codes) in enumerate(codes_by_class.items()):
            if not codes:
                raise UserError(f"class '{name}' needs a code or a list of codes, as in '{EXAMPLE}'")
            for code in codes:
                if self.label_of.get(code, label) != label:
                    raise UserError(f"code {code} is listed twice in the classes and ignore")
                self.label_of[code] = label

        names = tuple(codes_by_class)
        if not 0 < len(names) <= MAX_CLASSES:
            raise UserError(
                f"there must be 1 to {MAX_CLASSES} classes, not {len(names):,}: is this the right label field?"
            )
        colours = tuple(_class_colour(name, label) for label, name in enumerate(names))
        self.classes = Classes(names, _output_codes(codes_by_class), colours)

    @classmethod
    def from_user(cls, table: Mapping[Any, Any] | str, codes: set[Code | None], ignore: IgnoredCodes) -> ClassTable:
        """From what the user wrote, for data with these codes. Its entry `ignore` adds to the codes ignored."""
        codes_by_class, ignored_by_table = read_table(table, codes)
        ignored = _parse_ignored(ignore, codes) + ignored_by_table
        return cls(codes_by_class, ignored)

    @classmethod
    def from_data(cls, codes: set[Code | None], field: str, ignore: IgnoredCodes) -> ClassTable:
        """A class for each code. By default negative codes mean unlabelled, as does LAS's 0, "never classified"."""
        is_las = field == "classification"
        ignored: list[Code]
        if ignore is None:
            first_class = 1 if is_las else 0
            ignored = [code for code in codes if isinstance(code, int) and code < first_class]
        else:
            ignored = _parse_ignored(ignore, codes)

        kept = [code for code in codes.difference(ignored) if code is not None]
        kept.sort(key=lambda code: (isinstance(code, str), code))
        if not kept:
            raise UserError(f"no point has a label: {field} holds only ignored codes")
        if ignore != []:  # an empty list says that every code is a class
            _note_likely_unlabelled(kept, ignored, field)

        codes_by_class = {}
        for code in kept:
            name = str(code)
            if is_las and isinstance(code, int) and code in ASPRS:
                name = f"{code} {ASPRS[code]}"
            codes_by_class[name] = [code]
        return cls(codes_by_class, ignored)

    def labels(self, codes: PointCodes) -> np.ndarray:
        """The label of each point."""
        unknown = [str(code) for code in codes.distinct if code not in self.label_of]
        if unknown:
            shown = ", ".join(unknown[:MAX_CODES_SHOWN])
            raise ValueError(f"code {shown} is in no class: add it to dataset.classes or dataset.ignore")
        labels = [self.label_of[code] for code in codes.distinct]
        return np.array(labels, np.int16)[codes.indices]


def _output_codes(codes_by_class: Mapping[str, Sequence[Code]]) -> tuple[int, ...]:
    """The number that each class is written as. Classes with text for codes are numbered from 1."""
    first_codes = [codes[0] for codes in codes_by_class.values()]
    numbers = [code for code in first_codes if isinstance(code, int)]
    texts = [code for code in first_codes if isinstance(code, str)]
    if not texts:
        return tuple(numbers)
    has_numeric_name = any(name.lstrip("-").isdecimal() for name in codes_by_class)
    if numbers and has_numeric_name:
        raise UserError(f"the labels mix numbers and text, such as '{texts[0]}'")
    return tuple(range(1, len(first_codes) + 1))


def _note_likely_unlabelled(kept: Sequence[Code], ignored: Sequence[Code], field: str) -> None:
    suspects = [str(code) for code in kept if code in OFTEN_UNLABELLED]
    if not suspects:
        return
    suggestion = ",".join([*map(str, ignored), *suspects])
    note(
        f"note: {' and '.join(suspects)} in '{field}' is trained on and scored as a class. "
        f"If it means unlabelled, set 'dataset.ignore=[{suggestion}]'"
    )


def _parse_ignored(ignore: IgnoredCodes, codes: set[Code | None]) -> list[Code]:
    with reading("dataset.ignore"):
        return parse_codes(ignore, codes, "it")


def _class_colour(name: str, label: int) -> tuple[int, int, int]:
    """The usual colour for a class of that name, or else one unlike those of the labels next to it."""
    bare_name = name.lower().lstrip("0123456789 ")
    if bare_name in USUAL_COLOURS:
        return USUAL_COLOURS[bare_name]
    hue = (FIRST_HUE + HUE_STEP * label) % 1
    brightness = 0.95 - label % 3 * 0.15
    red, green, blue = colorsys.hsv_to_rgb(hue, s=0.75, v=brightness)
    return round(255 * red), round(255 * green), round(255 * blue)
