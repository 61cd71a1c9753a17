"""The optional dependencies, and what to say when one is missing."""

from importlib.util import find_spec

from urbanbench.benchmark.errors import Incompatible

# By the name that is imported. pyproject.toml defines the extras.
EXTRA_OF_PACKAGE = {
    "open3d": "surfaces",
    "pycolmap": "colmap",
    "torch": "deep",
    "torch_geometric": "deep",
    "transformers": "deep",
    "huggingface_hub": "deep",
    "pye57": "e57",
    "ray": "ray",
    "submitit": "submitit",
    "pgeof": "yardstick",
}


def missing_package(package: str, purpose: str) -> Incompatible:
    """One line, with the command that installs it if it is in one of our extras."""
    extra = EXTRA_OF_PACKAGE.get(package)
    if extra is None:
        return Incompatible(f"{purpose} needs the package {package}, which is not installed")
    return Incompatible(f'{purpose} needs {package}: in urbanbench\'s folder, run pip install ".[{extra}]"')


def require_package(package: str, purpose: str) -> None:
    """It does not import the package, so it is quick enough to call before any work."""
    if find_spec(package) is None:
        raise missing_package(package, purpose)
