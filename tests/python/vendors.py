"""Fixtures that install PortML, and build the example providers against that alone."""

import os
import shutil
import subprocess

import pytest
from onnx_support import lacking

MANIFESTS = "share/portml/providers.d"


def call(*words, status=0, **environment):
    """Runs with the ordinary search for providers, and with no folder of the user's own."""
    inherited = {key: value for key, value in os.environ.items() if key != "PORTML_PROVIDER_PATH"}
    folders = {
        f"XDG_{kind}_{place}": "/none" for kind in ("CONFIG", "DATA") for place in ("HOME", "DIRS")
    }
    variables = inherited | folders | {key: str(value) for key, value in environment.items()}
    result = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, env=variables, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    for component in ("runtime", "development", "cpu"):
        call("cmake", "--install", build, "--prefix", folder, "--component", component)
    return folder


@pytest.fixture(scope="module")
def vendor(root, prefix, tmp_path_factory):
    """Builds a copy of an example, installs it in a prefix of its own, and gives its manifest."""
    built = {}

    def manifest_of(name):
        if name == "onednn" and not os.path.exists("/usr/include/dnnl.h"):
            lacking("oneDNN's headers are not installed")
        if name not in built:
            folder = tmp_path_factory.mktemp(name)
            source = shutil.copytree(root / "examples/providers" / name, folder / "source")
            flags = [
                f"-DCMAKE_PREFIX_PATH={prefix}",
                "-DCMAKE_C_FLAGS=-O2 -Wall -Wextra -Wno-missing-field-initializers -Werror",
            ]
            call("cmake", "-GNinja", "-S", source, "-B", folder / "build", *flags)
            call("cmake", "--build", folder / "build")
            call("cmake", "--install", folder / "build", "--prefix", folder)
            shutil.rmtree(folder / "build")
            built[name] = folder / MANIFESTS / f"{name}.json"
        return built[name]

    return manifest_of
