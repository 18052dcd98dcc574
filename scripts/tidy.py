"""Runs clang-tidy once on each tracked C or C++ file that a build compiles."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(build: Path) -> int:
    listing = subprocess.check_output(["git", "ls-files", "*.c", "*.cpp"], text=True)
    tracked = {str(Path(name).resolve()) for name in listing.splitlines()}
    # A kernel is compiled for each instruction set, and clang-tidy would check every one.
    commands = {
        entry["file"]: entry
        for entry in reversed(json.loads((build / "compile_commands.json").read_text()))
        if entry["file"] in tracked
    }
    for entry in commands.values():
        entry["command"] = entry["command"].replace(" -fsched-pressure", "")  # only GCC knows it
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def fails(file: str) -> bool:
            command = ["clang-tidy", "--quiet", "--extra-arg=-w", "-p", folder, file]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode:
                print(result.stdout or result.stderr)
            return result.returncode != 0

        failures = sum(pool.map(fails, commands))
    print(f"clang-tidy: {len(commands) - failures} of {len(commands)} files are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
