"""The kernel files, by the names under which the provider compiles them."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FILES = {path.stem: path for path in (ROOT / "providers/gpu").rglob("*.kernel")}
NEVER_HLSL = {"attention_matrix"}  # needs matrix units
KERNELS = {name for name, path in FILES.items() if "\nKERNEL\n" in path.read_text()} - NEVER_HLSL
