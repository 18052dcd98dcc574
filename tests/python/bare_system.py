"""The wheel of scripts/build-wheel, in a minimal Debian that has only Python. It runs only when
named, and as root."""

import shutil
import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download

SCRIPT = """
import sys, numpy, onnxruntime, portml
ids = numpy.array([[101, 7592, 2088, 102]])
words = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
(expected,) = onnxruntime.InferenceSession("/model.onnx").run(None, words)
onnxruntime.register_execution_provider_library("PortML", portml.onnxruntime_library())
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == "PortML"]
options.add_provider_for_devices(devices, {"providers": sys.argv[1]})
plugged = onnxruntime.InferenceSession("/model.onnx", options, enable_fallback=False)
native = portml.Session("/model.onnx", device=portml.Device([sys.argv[1]], fallback=False))
for (found,) in native.run(words), plugged.run(None, words):
    print(abs(found - expected).max() < 1e-4)
"""


@pytest.fixture(scope="module")
def system(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian")
    query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    mirror = subprocess.check_output(["apt-get", *query], text=True).split()[0]
    bootstrap = ["debootstrap", "--variant=minbase", "--include=python3", "trixie", folder, mirror]
    subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
    shutil.copytree("/etc/apt/apt.conf.d", folder / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    (wheel,) = build.glob("wheel/*manylinux*.whl")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--python-version=3.13"]
    install += ["--only-binary=:all:", "--target", folder / "usr/lib/python3/dist-packages"]
    subprocess.run([*install, wheel, "onnxruntime"], check=True)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder)

    def inside(*command, status=0):
        mounts = 'for each in proc sys dev; do mount --rbind /$each "$0/$each"; done'
        enter = ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec chroot "$0" "$@"', folder]
        variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        result = subprocess.run([*enter, *command], env=variables, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return inside


def test_minilm_runs_natively_and_through_onnx_runtime(system):
    assert system("python3", "-c", SCRIPT, "cpu") == "True\nTrue\n"
    assert "there is no Vulkan loader" in system("python3", "-m", "portml", "providers")


def test_vulkan_runs_once_a_driver_is_added(system):
    system("apt-get", "update")
    system("apt-get", "install", "--yes", "--no-install-recommends", "mesa-vulkan-drivers")
    assert system("python3", "-c", SCRIPT, "vulkan") == "True\nTrue\n"
