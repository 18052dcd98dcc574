"""portml report."""

import json
import os
import shutil

import pytest


def test_a_gpu_is_described_tested_and_timed(portml, tmp_path, provider):
    if provider != "vulkan":
        pytest.skip("one driver is enough")
    portml("report", "--provider", provider, "--sample", 100, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["portml-report.json"]
    report = json.loads((tmp_path / "portml-report.json").read_text())
    (device, *_) = report["providers"][0]["devices"]
    (tested,) = report["conformance"]["providers"]
    assert tested["passed"] > 5 and tested["cases"] == []
    (benchmark,) = report["speed"][provider]["benchmarks"]
    assert benchmark["default"]["gflops"] > 0 and benchmark["tuned"]["kernels"]
    assert f"\ndriver {device['driver']}\n" in report["speed"][provider]["tuning_file"]


def test_an_unusable_provider_gives_its_reason_but_no_path(portml, build, tmp_path):
    home = tmp_path / "my (private) folder"
    home.mkdir()
    manifest = shutil.copy(build / "share/portml/providers.d/cpu.json", home)
    variables = os.environ | {"PORTML_PROVIDER_PATH": manifest}
    portml("report", "--provider", "cpu", "--output", home / "r.json", env=variables)
    text = (home / "r.json").read_text()
    assert "private" not in text and "folder/" not in text and tmp_path.name not in text
    report = json.loads(text)
    assert "cpu" in report["conformance_error"]
    assert "No such file" in report["providers"][0]["error"]


def test_an_unwritable_report_fails_before_any_work(portml, tmp_path):
    result = portml("report", "--output", tmp_path / "absent/r.json", status=1)
    assert "cannot write" in result.stderr and not result.stdout
