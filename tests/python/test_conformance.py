"""The conformance kit: what it catches, and how it reports."""

import json
import shlex
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import pytest


@pytest.fixture
def faulty(portml, build, tmp_path):
    """Runs the kit on the provider of tests/conformance, with one fault switched on."""
    manifest = build / "tests/conformance/share/portml/providers.d/faulty.json"

    def run(fault, *arguments, status=1):
        words = ["--manifest", manifest, "--provider", "faulty", "--option", f"fault={fault}"]
        return portml("conformance", *words, *arguments, status=status, cwd=tmp_path).stdout

    return run


def cases_of(path):
    (provider,) = json.loads(path.read_text())["providers"]
    return {case["name"]: case for case in provider["cases"]}


def test_the_provider_passes_without_its_faults(faulty):
    assert " 0 failed" in faulty("none", "--filter", "Add,Abs,Gemm,gemm-tiles,*Integer", status=0)


@pytest.mark.parametrize(
    ("fault", "cases", "message"),
    [
        ("wrong-tail", "Add/float32/0", "; 1 of "),
        ("unwritten-tail", "Add/float32/0", "is still poison"),
        ("overrun", "Add/float32/0", "wrote past the end of output"),
        ("spoiled-input", "Add/float32/0", "wrote to input"),
        ("ignored-strides", "Add", ", expected "),
        ("half-accumulation", "Gemm", " +- "),
        ("saturated-pairs", "MatrixMultiplyInteger", ", expected "),
        ("one-zero-point", "MatrixMultiplyInteger", ", expected "),
        ("false-claim", "Abs", "it is claimed, but every case was declined"),
        ("late-refusal", "Add/float32/0", "on second thoughts"),
    ],
)
def test_the_quick_level_catches(faulty, fault, cases, message):
    assert message in faulty(fault, "--filter", cases)


@pytest.mark.parametrize(
    ("fault", "message"), [("crash", "crashed"), ("hang", "hung for more than 3 s")]
)
def test_a_crash_or_hang_fails_one_case(faulty, tmp_path, fault, message):
    words = ["--filter", "Add/float32/0,Gemm/float16/0", "--jobs", 1, "--timeout", 3]
    faulty(fault, *words, "--json", "report.json")
    add, gemm, *_ = cases_of(tmp_path / "report.json").values()
    assert (add["verdict"], message in add["message"]) == ("failed", True)
    assert "passed" in [case["verdict"] for case in (gemm, *_)]


def test_the_printed_command_replays_a_failure(faulty, portml, tmp_path):
    lines = faulty("wrong-tail", "--filter", "Add/float32/0").splitlines()
    failure = next(line for line in lines if line.startswith("FAIL"))
    command = shlex.split(next(line for line in lines if "--replay" in line))
    assert (tmp_path / command[-1]).stat().st_size < 4096
    assert failure in portml(*command[1:], status=1, cwd=tmp_path).stdout
    portml("conformance", "--provider", "cpu", "--replay", tmp_path / command[-1])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs).get("class")))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_three_reports_agree(faulty, tmp_path):
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    faulty("overrun", "--filter", "Add,Gemm", *reports)
    verdicts = {name: case["verdict"] for name, case in cases_of(tmp_path / "r.json").items()}
    assert set(verdicts.values()) == {"passed", "failed", "declined"}
    kinds = {"failure": "failed", "skipped": "declined"}
    assert verdicts == {
        case.get("name"): kinds[case[0].tag] if len(case) else "passed"
        for case in ET.parse(tmp_path / "r.xml").iter("testcase")
    }
    page = Page((tmp_path / "r.html").read_text())
    assert {("td", "failed"), ("td", "partial")} <= set(page.tags)
    assert '<b>"Fast" & loose</b>' in page.texts
    assert ("b", None) not in page.tags


def test_cases_follow_from_their_name_and_the_seed(portml):
    def listed(*words):
        return portml("conformance", "--provider", "cpu", "--list", *words).stdout

    one = ["--filter", "Convolution/float32/3", "--verbose"]
    assert listed(*one) == listed(*one, "--level", "full") != listed(*one, "--seed", 1)
    quick, full = (set(listed("--level", level).splitlines()) for level in ("quick", "full"))
    assert quick < full
    assert set(listed("--exclude", "float16").splitlines()) == {
        line for line in quick if "/float16/" not in line
    }


def test_a_filter_that_selects_nothing_fails(portml):
    result = portml("conformance", "--provider", "cpu", "--filter", "Teleport", status=1)
    assert "no case was selected" in result.stderr


def test_the_page_has_every_option_and_operator(portml, root):
    page = (root / "docs/conformance.md").read_text()
    lines = portml("conformance", "--help").stdout.splitlines()
    options = [line.split()[0] for line in lines if line.startswith("  --")]
    assert [option for option in options if f"`{option}" not in page and option != "--help"] == []
    listing = portml("providers", "--provider", "cpu", "--operators", "--json").stdout
    words = set(page.replace(",", " ").replace("|", " ").split())
    names = json.loads(listing)["providers"][0]["operators"]
    assert [name for name in names if not {name, name.removeprefix("Activation")} & words] == []
