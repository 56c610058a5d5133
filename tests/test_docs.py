"""The code in the docs and the docstrings runs."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_of_a_page(page):
    for sample in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(sample, {})


@pytest.mark.parametrize("module", ["search.index", "estimators.classifiers"])
def test_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(f"nearkin.{module}"))
    assert tried > failed == 0
