"""Keeps user names, host names, paths and credentials out of records, which get published."""

import re
import sys
import tempfile
from pathlib import Path, PureWindowsPath
from typing import Any

HIDDEN = "<hidden>"
_SECRET_KEY = re.compile(
    r"(^|_)(token|password|passwd|secret|credentials?|(api|access|private)_?key|auth)$", re.IGNORECASE
)
_URL = re.compile(r"\b([a-z][\w+.-]*)://\S+", re.IGNORECASE)
_PATH_START = r"(?:[A-Za-z]:[\\/]|\\\\|~\w*[\\/]|\.\.[\\/]|/)"
_PATH_IN_TEXT = re.compile(rf"""(?<![\w.>/]){_PATH_START}(?:[^\\/:'"]+[\\/])*(?=[^\s/])""")


def public_config(value: Any) -> Any:
    """Paths keep only their last part."""
    match value:
        case dict():
            return {
                key: HIDDEN if _SECRET_KEY.search(str(key)) and item else public_config(item)
                for key, item in value.items()
            }
        case list():
            return [public_config(item) for item in value]
        case str() if _URL.search(value):
            return _URL.sub(rf"\1://{HIDDEN}", value)
        case str() if re.match(_PATH_START, value):
            name = PureWindowsPath(value).name
            return HIDDEN if name == Path.home().name else f"{HIDDEN}/{name}"
    return value


def public_message(text: str, config: Any) -> str:
    for secret in sorted(_private_strings(config), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    for folder in sorted({str(Path.home()), str(Path.cwd()), sys.prefix, tempfile.gettempdir()}, key=len, reverse=True):
        if len(folder) > 3:
            text = re.sub(rf"""(?<![\w>]){re.escape(folder)}(?:[\\/](?:[^\\/:'"]+[\\/])*|\b)""", f"{HIDDEN}/", text)
    return _PATH_IN_TEXT.sub(f"{HIDDEN}/", _URL.sub(HIDDEN, text))


def _private_strings(value: Any, key: str = "") -> set[str]:
    match value:
        case dict():
            return {text for name, item in value.items() for text in _private_strings(item, str(name))}
        case list():
            return {text for item in value for text in _private_strings(item, key)}
        case str() if value and _SECRET_KEY.search(key):
            return {value}
        case str() if re.match(_PATH_START, value) and len(parent := str(Path(value).parent)) > 3:
            return {parent}
    return set()
