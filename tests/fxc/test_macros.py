"""Reads every branch of every kernel for what Microsoft's HLSL preprocessor gets wrong.

While FXC expands one macro, it drops the token that follows the name of another function-like macro
unless that token is "(". So no such name may reach a macro's body other than to be called there.
"""

import re

import pytest
from kernels import FILES, KERNELS

DEFINITION = re.compile(r"^#define (\w+)(?:\(([^)]*)\))?(.*)$", re.MULTILINE)


def source_of(name):
    """With its includes, on whole lines, and with T for each type in a name."""
    text = re.sub(r"//.*", "", FILES[name].read_text()).replace("\\\n", " ")
    text = re.sub(r"_(u?int|u?long|float|double)(pair)?[24]?\b|_T4\b", "_T", text)
    return re.sub(r'#include "(.*)\.kernel"', lambda match: source_of(match[1]), text)


def uncalled(body):
    return set(re.findall(r"\b(\w+)\b(?!\s*(?:\(|##))", body))


def arguments_at(source, start):
    arguments, depth = [""], 0
    for character in source[start:]:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return [argument.strip() for argument in arguments]


def faults(source):
    """Pairs of a macro, and another whose name its body has without calling it."""
    macros = [
        (name, re.findall(r"\w+", parameters), uncalled(body))
        for name, parameters, body in DEFINITION.findall(source)
    ]
    functions = {name for name, parameters, _ in macros if parameters}
    code = DEFINITION.sub(r"\3", source)
    found = set()
    for name, parameters, words in macros:
        reaching = words - set(parameters)
        for call in re.finditer(rf"\b{name}\(", code):
            given = zip(parameters, arguments_at(code, call.end()), strict=False)
            reaching |= {argument for parameter, argument in given if parameter in words}
        found |= {(name, function) for function in reaching & functions}
    return found


@pytest.mark.parametrize("kernel", sorted(KERNELS))
def test_no_macro_passes_on_another(kernel):
    shared = ["hlsl", *(name for name, path in FILES.items() if path.parent.name == "library")]
    assert faults("\n".join(map(source_of, [*shared, kernel]))) == set()


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("x = add(FOLD(add, v), 1);", set()),
        ("#define SUM(v) FOLD(max, v)", set()),
        ("#define SUM(v) FOLD(add, v)", {("SUM", "add")}),
        ("#define TWICE(f, v) 2 * FOLD(f, v)\nx = TWICE(add, g(a, b));", {("TWICE", "add")}),
    ],
)
def test_the_check_agrees_with_fxc(use, expected):
    assert faults(f"#define add(a, b) (a + b)\n#define FOLD(f, v) f(v.x, v.y)\n{use}") == expected
