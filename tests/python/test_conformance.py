"""The conformance kit: what it catches, and how it reports."""

import json
import re
import shlex
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import pytest


def kit_on(name, portml, build, tmp_path):
    """Runs the kit on a provider of tests/conformance, with one fault switched on."""
    manifest = build / f"tests/conformance/share/portml/providers.d/{name}.json"

    def run(fault, *arguments, status=1):
        words = ["--manifest", manifest, "--provider", name, "--option", f"fault={fault}"]
        return portml("conformance", *words, *arguments, status=status, cwd=tmp_path).stdout

    return run


@pytest.fixture
def faulty(portml, build, tmp_path):
    return kit_on("faulty", portml, build, tmp_path)


@pytest.fixture
def narrow(portml, build, tmp_path):
    return kit_on("narrow", portml, build, tmp_path)


def report_of(path):
    (provider,) = json.loads(path.read_text())["providers"]
    return provider


def cases_of(path):
    return {case["name"]: case for case in report_of(path)["cases"]}


def test_the_provider_passes_without_its_faults(faulty):
    cases = "Add,Abs,Gemm,gemm-tiles,*Integer,forked-child"
    assert " 0 failed" in faulty("none", "--filter", cases, "--exclude", "large", status=0)


@pytest.mark.parametrize(
    ("fault", "cases", "message"),
    [
        ("wrong-tail", "Add/float32/0", "; 1 of "),
        ("unwritten-tail", "Add/float32/0", "is still poison"),
        ("overrun", "Add/float32/0", "wrote past the end of output"),
        ("spoiled-input", "Add/float32/0", "wrote to input"),
        ("ignored-strides", "Add/float32", ", expected "),
        ("half-accumulation", "Gemm/float16/1*", " +- "),
        ("saturated-pairs", "MatrixMultiplyInteger/uint8/1*", ", expected "),
        ("one-zero-point", "MatrixMultiplyInteger/uint8/1*", ", expected "),
        ("false-claim", "Abs/float32", "it is claimed, but every case was declined"),
        ("late-refusal", "Add/float32/0", "on second thoughts"),
        ("lost-in-a-fork", "forked-child", "in a forked child"),
        ("unsteady", "Add/float32/1", "likely a race"),
        ("shared-state", "threads-share-an-executable/Add", "a race: this is right on one thread"),
    ],
)
def test_the_quick_level_catches(faulty, fault, cases, message):
    assert message in faulty(fault, "--filter", cases)


def test_a_steady_mistake_is_not_called_a_race(faulty):
    assert "race" not in faulty("wrong-tail", "--filter", "Add/float32/0")


def test_a_provider_of_two_operators_is_tested_thoroughly(narrow, root, tmp_path):
    summary = narrow("none", "--exclude", "large", "--json", "r.json", status=0)
    coverage = report_of(tmp_path / "r.json")["coverage"]
    assert coverage["cases_with_joint_nodes"] > 100
    assert coverage["most_partition_nodes"] > 256
    graphs = [case for name, case in cases_of(tmp_path / "r.json").items() if "graph/" in name]
    assert {case["verdict"] for case in graphs} == {"passed"}
    assert "  covered: 2 of 2 claims; rules 1, 4-11, 13-23, 25\n" in summary
    assert "not covered: each extent at full length for Convolution, Gemm\n" in summary
    assert "not covered: rule 12, of which no case ran; rules 2-3, 24, which" in summary
    assert {"pattern/layer-norm", "large/batches"} <= set(coverage["untested_scenarios"])
    contract = (root / "docs/providers.md").read_text().split("\n## The contract")[1]
    numbers = [int(number) for number in re.findall(r"^(\d+)\. ", contract, re.MULTILINE)]
    kinds = ("tested", "untested", "untestable")
    assert sorted(rule for kind in kinds for rule in coverage[f"{kind}_rules"]) == numbers


def test_a_thin_run_says_so(narrow):
    summary = narrow("none", "--filter", "Gemm/float32/0", status=0)
    assert "not covered: partitions of several nodes\n" in summary
    assert "not covered: the claims Convolution/float32\n" in summary


GRAPHS = "graph/float32/1*"


@pytest.mark.parametrize(
    ("fault", "cases", "message"),
    [
        ("first-node-only", GRAPHS, "is still poison"),
        ("internal-values-overlap", GRAPHS, ", expected "),
        ("short-temporary", GRAPHS, "wrote past the end of the temporary resource"),
        ("outputs-not-read-back", GRAPHS, ", expected "),
        ("freed-at-first-read", GRAPHS, ", expected "),
        ("lost-activation", GRAPHS, ", expected "),
        ("at-most-256-nodes", "graph/long", "is still poison"),
        ("pending-refused", "pending-again", "it is in use"),
        ("pending-dropped", "pending-again", "did not each run once and in order"),
        ("queue-overflows", "pending-again", "did not each run once and in order"),
        ("timeout-ignored", "timeouts", " s blocked for"),
        ("timeout-in-microseconds", "timeouts", "of 0.001 s blocked for"),
        ("timeout-in-32-bits", "timeouts", "gave up after"),
        ("timeout-overflows", "timeouts", "gave up after"),
        ("timeout-succeeds", "timeouts", "succeeded before the work was done"),
        ("timeout-is-final", "timeouts", "device removed"),
        ("polls-never-succeed", "timeouts", "never saw the work end"),
        ("cached-input", "inputs-change", "on a later run"),
        ("cached-address", "inputs-change", "on a later run"),
        ("weights-cached-by-size", "weights-differ", "with other weights of the same shape"),
        ("leak", "two-instances", "were never freed"),
        ("leak-on-failure", "out-of-memory/Gemm", "were never freed"),
        ("spoiled-by-failure", "out-of-memory/Gemm", "after an allocation was refused"),
        ("unchecked-allocation", "out-of-memory/Gemm", "crashed"),
        ("global-device", "two-instances", "rule 1, 5, 6"),
        ("endless-devices", "two-instances", "a device past the last"),
        ("thread-left-running", "unloading", "crashed"),
        ("prints", "prints-nothing", 'it printed "compiling"'),
        ("recording-not-thread-safe", "threads-share-a-device", "a race: "),
    ],
)
def test_the_quick_level_catches_with_two_operators(narrow, fault, cases, message):
    assert message in narrow(fault, "--filter", cases)


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("many-rows", "size/Gemm/2"),
        ("many-terms", "size/Gemm/3"),
        ("many-columns", "size/Gemm/4"),
        ("many-channels", "size/Convolution/1"),
        ("wide-image", "size/Convolution/10"),
        ("many-features", "size/Convolution/4"),
        ("many-taps", "size/Convolution/5"),
        ("many-groups", "size/Convolution/6"),
        ("large-layer", "size/projection/float32/4"),
        ("large-tensor", "large/batches/Gemm"),
    ],
)
def test_the_full_level_catches(narrow, fault, case):
    assert ", expected " in narrow(fault, "--level", "full", "--filter", case)


def test_the_long_extents_pass_without_faults(narrow):
    cases = [f"size/Gemm/{variant}" for variant in range(5)]
    cases += [f"size/Convolution/{variant}" for variant in range(7)]
    summary = narrow("none", "--level", "full", "--filter", ",".join(cases), status=0)
    assert "12 passed, 0 failed, 0 declined" in summary


def replay(portml, folder, summary):
    """Requires the printed command to fail in the same way, and gives the saved case."""
    failure = next(line for line in summary.splitlines() if line.startswith("FAIL"))
    command = shlex.split(next(line for line in summary.splitlines() if "--replay" in line))
    assert failure in portml(*command[1:], status=1, cwd=folder).stdout
    return folder / command[-1]


def test_a_narrowed_case_and_a_claims_contract_replay(narrow, portml, tmp_path):
    summary = narrow("first-node-only", "--filter", "pattern/attention/float32/0")
    assert "  narrowed: 1 cases, to what it accepts" in summary
    replay(portml, tmp_path, summary)
    replay(portml, tmp_path, narrow("cached-input", "--filter", "inputs-change/Convolution"))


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
    saved = replay(portml, tmp_path, faulty("wrong-tail", "--filter", "Add/float32/0"))
    assert saved.stat().st_size < 4096
    portml("conformance", "--provider", "cpu", "--replay", saved)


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
    faulty("overrun", "--filter", "Add/float32,Gemm/float16,layer-norm", *reports)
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
