"""Starts the portml command that the package holds."""

import os
import sys

from ._paths import PREFIX
from ._plugins import announce_plugins


def main() -> None:
    announce_plugins()
    os.execv(PREFIX / "bin" / "portml", ["portml", *sys.argv[1:]])


if __name__ == "__main__":
    main()
