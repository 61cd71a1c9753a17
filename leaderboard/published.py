"""The scores that others have published. They are never ranked with measured ones."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml


@cache
def scores() -> dict[str, Any]:
    return yaml.safe_load(files("urbanbench.leaderboard").joinpath("published.yaml").read_bytes())
