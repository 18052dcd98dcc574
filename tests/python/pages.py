"""The examples in the manual's pages."""

import re

from conftest import ROOT


def code_blocks(page, language):
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
