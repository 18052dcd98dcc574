"""Providers that were installed as Python packages."""

import os
import warnings
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

VARIABLE = "PORTML_ADD_PROVIDER_PATH"


def _manifest_folders(package: str) -> list[str]:
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        return []
    prefixes = (spec and spec.submodule_search_locations) or []
    folders = (Path(prefix, "share/portml/providers.d").absolute() for prefix in prefixes)
    return [str(folder) for folder in folders if folder.is_dir()]


@cache
def _plugin_folders() -> list[str]:
    folders = []
    for point in sorted(entry_points(group="portml.providers"), key=lambda point: point.name):
        found = _manifest_folders(point.value)
        if not found:
            warnings.warn(
                f'the provider "{point.name}" was skipped: its entry point "{point.value}" is not '
                "a package that has share/portml/providers.d",
                stacklevel=1,
            )
        folders += found
    return folders


def announce_plugins() -> None:
    """Adds them to the search, after the user's own folders. The environment is what this package,
    the command and the ONNX Runtime plugin have in common."""
    listed = os.environ[VARIABLE].split(os.pathsep) if os.environ.get(VARIABLE) else []
    missing = [folder for folder in _plugin_folders() if folder not in listed]
    if missing:
        os.environ[VARIABLE] = os.pathsep.join(listed + missing)
