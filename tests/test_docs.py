"""The code in the docs and the docstrings runs."""

import doctest
import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_of_a_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for sample in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(sample, {})


@pytest.mark.parametrize(
    "module", ["search.index", "estimators.classifiers", "estimators.auto", "estimators.choosing"]
)
def test_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(f"nearkin.{module}"))
    assert tried > failed == 0


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, encoding="utf-8", stderr=subprocess.DEVNULL)


def test_the_tissues_example_and_its_place_in_the_readme():
    output = run_example("tissues.py")
    assert re.findall(r"^\d +[\d.]+ +(\d) ", output, re.MULTILINE) == list("3412")
    assert output.endswith("good 2, bad 1: good\n")
    assert output in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["points.py", "points_in_torch.py"])
def test_the_points_example(name, tmp_path):
    output = run_example(name, tmp_path / "why.png")
    rows = re.findall(r"^(\d) +([\d.]+) +\d +yes", output, re.MULTILINE)
    assert rows == [("3", "1"), ("4", "2.828"), ("5", "3.162")]
    assert "class 1 (3): class 1" in output
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo(tmp_path):
    output = run_example("penguins.py", tmp_path)
    assert "23 of 23" in output
    assert "The worst mistakes" in (tmp_path / "report.html").read_text("utf-8")
