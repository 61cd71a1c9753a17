"""A place for numba's and matplotlib's caches, where neither the install nor the home folder can be written."""

import atexit
import os
import shutil
import stat
import tempfile
from pathlib import Path

import numba


def ensure_caches_are_writable() -> None:
    """Call it before any kernel is defined. Child processes inherit its choice."""
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:  # numba has tried all its folders
        folder = private_folder()
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")
        os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))
        numba.core.config.reload_config()


def private_folder() -> Path:
    """One that no other user can write into, since numba runs what it finds there. It is kept if its name is free."""
    if os.name == "posix":
        folder = Path(tempfile.gettempdir(), f"urbanbench-cache-{os.geteuid()}")
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and status.st_mode & 0o777 == 0o700:
            return folder
    folder = Path(tempfile.mkdtemp(prefix="urbanbench-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
