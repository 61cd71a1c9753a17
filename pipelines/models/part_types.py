"""The table of built-in part types, which keeps model files independent of where and how the code holds a part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import yaml

from urbanbench.benchmark.archive import State, class_path

TABLE = Path(__file__).with_suffix(".yaml")

# Stands in a state for a learnt value that the part did not have when it was saved.
ABSENT = object()

# By type name and version: the function that turns the state of that version into that of the next.
UPGRADES: dict[tuple[str, int], Callable[[State], State]] = {
    ("point_classifier", 1): lambda state: state | {"fallback": ABSENT},
}


@dataclass(frozen=True)
class PartType:
    """One entry of part_types.yaml."""

    name: str
    version: int
    class_path: str
    required: Sequence[str] = ()
    learnt: Sequence[str] = ()
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return [*self.required, *self.learnt]

    def attribute(self, key: str) -> str:
        return self.attributes.get(key, key)


@cache
def part_types() -> dict[str, PartType]:
    entries = yaml.safe_load(TABLE.read_bytes())
    return {name: PartType(name, **entry) for name, entry in entries.items()}


def nearest_part_type(part_class: type) -> PartType | None:
    """The type of a class or, if it is a user's own, that of the built-in part which it extends."""
    by_path = {part_type.class_path: part_type for part_type in part_types().values()}
    for ancestor in part_class.__mro__:
        part_type = by_path.get(class_path(ancestor))
        if part_type is not None:
            return part_type
    return None
