"""Downloads and exports models as their users would. scripts/export-models explains the names."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Name:
    is_random: bool
    family: str
    exporter: str
    form: str = ""

    @staticmethod
    def parse(text: str) -> "Name":
        return Name(text.startswith("random-"), *text.removeprefix("random-").split("-"))


def download(repository: str, files: Mapping[str, str], folder: Path) -> None:
    """`files` has each one's name in the folder, and its path in Hugging Face's repository."""
    from huggingface_hub import hf_hub_download

    folder.mkdir()
    for name, path in files.items():
        shutil.copy(hf_hub_download(repository, path), folder / name)


def models_folder() -> Path:
    """The one that scripts/export-models uses."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    tools = Path(os.environ.get("PORTML_TOOLS") or cache / "portml-tools")
    return Path(os.environ.get("PORTML_MODELS") or tools / "models")


def exported(names: Sequence[str], jobs: int = 1) -> list[Path]:
    """The folder of each, after making those that are missing in `jobs` processes.

    This Python makes them if it has PyTorch or none needs it. Otherwise the script installs that.
    """
    folders = [models_folder() / name for name in names]
    missing = [folder for folder in folders if not folder.is_dir()]
    needs_torch = any(Name.parse(folder.name).exporter != "hub" for folder in missing)
    if needs_torch and not importlib.util.find_spec("torch"):
        script = BENCH.parent / "scripts/export-models"
        subprocess.run([script, *names], stdout=subprocess.DEVNULL, check=True)
        return folders

    def export_here(folder: Path) -> None:
        command = [sys.executable, "-m", "exporters", str(folder.resolve())]
        subprocess.run(command, cwd=BENCH, stdout=sys.stderr, check=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(export_here, missing))
    return folders
