"""Fixtures that find the build, run its command and download models."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PORTML_BUILD_DIR", ROOT / "build")).resolve()

# The tests see the providers of this build, and no others.
os.environ["PORTML_PROVIDER_PATH"] = str(BUILD / "share/portml/providers.d")
os.environ.setdefault("PORTML_CACHE_DIR", str(BUILD / "cache"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
sys.path[:0] = [str(BUILD / "python"), str(ROOT / "bench")]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session", params=os.environ.get("PORTML_TEST_PROVIDERS", "cpu").split(","))
def provider(request):
    """Each name in PORTML_TEST_PROVIDERS in turn."""
    return request.param


@pytest.fixture(scope="session")
def portml():
    """Runs the command, checks its exit status and returns the completed process."""

    def run(*arguments, status=0, **options):
        command = [BUILD / "bin/portml", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == status, result.stderr
        return result

    return run
