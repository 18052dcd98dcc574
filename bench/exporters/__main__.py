"""python -m exporters FOLDER... fills each folder with the model that it is named after."""

import fcntl
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from . import Name, forms

# The module for each family that is not a decoder's.
MODULES = {
    **dict.fromkeys(["resnet50", "mobilenetv2", "efficientnet", "inception", "vit"], "classifiers"),
    **dict.fromkeys(["ssdlite", "fasterrcnn", "maskrcnn", "detr"], "detectors"),
    **dict.fromkeys(["piper", "kokoro", "recordings"], "speech"),
    **dict.fromkeys(["unet", "vae"], "diffusion"),
    **dict.fromkeys(["minilm", "bert"], "encoders"),
}


def export(folder: Path) -> None:
    """The folder appears only once it is whole. Other processes that want it wait."""
    name = Name.parse(folder.name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f".{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.is_dir():
            return
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            made = Path(scratch, folder.name)
            if name.form in forms.FORMS:
                original = folder.with_name(folder.name.removesuffix(f"-{name.form}"))
                export(original)
                forms.rewrite(name.form, original, made)
            else:
                module = import_module(f".{MODULES.get(name.family, 'decoders')}", __package__)
                module.export(name, made)
            made.rename(folder)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        export(Path(path))
