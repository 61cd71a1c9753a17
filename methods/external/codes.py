"""What the class codes in a program's files mean."""

from collections.abc import Mapping
from typing import TypedDict

from urbanbench.benchmark.errors import Incompatible
from urbanbench.benchmark.types import VOID, Classes, Truth

GREY = (150, 150, 170)
EARTH = (190, 160, 110)


class CodeTable(TypedDict):
    """Plain data, as a model file holds it. The first three are those of `Classes`."""

    names: tuple[str, ...]
    codes: tuple[int, ...]
    colours: tuple[tuple[int, int, int], ...]
    label_of_code: list[tuple[int, int]]  # several codes may mean one class
    of_dataset: bool  # or else the classes are the program's own


def classes_of(table: CodeTable) -> Classes:
    return Classes(table["names"], table["codes"], table["colours"])


def dataset_table(truth: Truth) -> CodeTable:
    """Codes are merged and ignored as those of the ground truth were."""
    in_files = (truth.origin and truth.origin.label_of) or {}
    label_of = {code: label for code, label in in_files.items() if isinstance(code, int)}
    label_of |= {code: label for label, code in enumerate(truth.classes.codes)}
    return _table(truth.classes, label_of, of_dataset=True)


def own_table(codes_of_class: Mapping[str, int | list[int]]) -> CodeTable:
    code_lists = [[codes] if isinstance(codes, int) else codes for codes in codes_of_class.values()]
    label_of = {code: label for label, codes in enumerate(code_lists) for code in codes}
    first_codes = tuple(codes[0] for codes in code_lists)
    colours = tuple(EARTH if name == "ground" else GREY for name in codes_of_class)
    return _table(Classes(tuple(codes_of_class), first_codes, colours), label_of, of_dataset=False)


def translated_table(own: CodeTable, classes: Classes) -> CodeTable:
    """From the program's codes to the dataset's classes of the same names. Any other is no prediction."""
    labels = [classes.label_named(name) for name in own["names"]]
    if set(labels) == {VOID}:
        raise Incompatible(
            f"the program's classes ({', '.join(own['names'])}) share no name with the dataset's "
            f"({', '.join(classes.names)})"
        )
    label_of = {code: labels[label] for code, label in own["label_of_code"]}
    return _table(classes, label_of, of_dataset=True)


def _table(classes: Classes, label_of: Mapping[int, int], of_dataset: bool) -> CodeTable:
    return {
        "names": classes.names,
        "codes": classes.codes,
        "colours": classes.colours,
        "label_of_code": list(label_of.items()),
        "of_dataset": of_dataset,
    }
