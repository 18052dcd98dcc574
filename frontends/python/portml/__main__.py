"""Starts the portml command that the package holds."""

import os
import sys

from ._paths import PREFIX


def main() -> None:
    os.execv(PREFIX / "bin" / "portml", ["portml", *sys.argv[1:]])


if __name__ == "__main__":
    main()
