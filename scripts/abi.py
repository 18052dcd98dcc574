"""Usage: abi.py check|update. Holds the installed headers against abi/baseline.abi.

Descs travel as void pointers and constants have no symbol, so libabigail would find neither in the
library itself. It is given a witness instead: a variable for each function, type and constant of
the headers, the last with its value as an array's length.
Additions pass, and any other change needs an update.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDES = [ROOT / "abi/include", ROOT / "frontends/onnx/include"]
BASELINE = ROOT / "abi/baseline.abi"
PLAIN = ["--no-show-locs", "--no-corpus-path", "--no-comp-dir-path", "--no-architecture"]


def headers() -> list[Path]:
    return sorted(path for folder in INCLUDES for path in folder.glob("portml/*.h"))


def declared(pattern: str) -> list[str]:
    text = "".join(path.read_text() for path in headers())
    return sorted(set(re.findall(pattern, re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL))))


def functions() -> list[str]:
    return declared(r"\b(pml_\w+)\(")


def witness() -> str:
    constants = declared(r"\b(PML_\w+) =") + declared(r"#define (PML_(?!VERSION)\w+) +(?:\d|UINT)")
    return "\n".join(
        [
            "#define PML_BUILDING_PROVIDER",
            *(f"#include <portml/{path.name}>" for path in headers()),
            *(f"__typeof__({name}) *function_{name};" for name in functions()),
            *(f"{name} *type_{name};" for name in declared(r"(?:\}|typedef \w+) (pml_\w+)[;,]")),
            *(f"char (*constant_{name})[(uint32_t)({name}) + 1ull];" for name in constants),
        ]
    )


def describe(folder: Path, source: str) -> Path:
    (folder / "witness.c").write_text(source)
    flags = ["-g", "-shared", "-fPIC", *(f"-I{path}" for path in INCLUDES)]
    subprocess.run(["gcc", *flags, "witness.c", "-o", "witness.so"], cwd=folder, check=True)
    words = [*PLAIN, "--no-elf-needed", "--type-id-style", "hash", "--out-file", "witness.abi"]
    subprocess.run(["abidw", *words, "witness.so"], cwd=folder, check=True)
    return folder / "witness.abi"


def differences(source: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = ["abidiff", "--no-added-syms", str(BASELINE), str(describe(Path(folder), source))]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    return (
        f"{result.stdout}{result.stderr}abidiff gave {result.returncode}"
        if result.returncode
        else ""
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["update"]:
        with tempfile.TemporaryDirectory() as scratch:
            BASELINE.write_bytes(describe(Path(scratch), witness()).read_bytes())
    else:
        sys.exit((differences(witness()) or None) if sys.argv[1:] == ["check"] else __doc__)
