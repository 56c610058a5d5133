"""The code in the docs and the docstrings runs."""

import doctest
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(sample):
    if "__main__" not in sample:
        return exec(sample, {})
    Path("sample.py").write_text(sample)
    return subprocess.run([sys.executable, "sample.py"], check=True)


def run_commands(sample):
    """`make demo` is `test_the_demo`, and `make test` is this."""
    header, *rows = Path("examples/penguins.csv").read_text().splitlines(keepends=True)
    Path("known.csv").write_text("".join([header, *rows[5:]]))
    Path("new.csv").write_text("".join([header, *rows[:5]]))
    for program, *words in filter(None, map(shlex.split, sample.splitlines())):
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        else:
            result = CliRunner().invoke({"nearkin": app}[program], words, catch_exceptions=False)
            assert result.exit_code == 0, result.stderr


@each_page
def test_the_samples_of_a_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    session = []
    runners = {"python": run_python, "sh": run_commands, "pycon": session.append, "text": str}
    for kind, sample in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        runners[kind](sample)
    test = doctest.DocTestParser().get_doctest("\n".join(session), {}, page.name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


@each_page
def test_the_links_and_source_files_of_a_page(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w ]", "", each).replace(" ", "-") for each in headings]
    folders = "|".join(path.name for path in (ROOT / "src/nearkin").iterdir() if path.is_dir())
    for source in re.findall(rf"`((?:{folders})/[\w/]+\.py)`", text):
        assert (ROOT / "src/nearkin" / source).exists()


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"[`.](\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    methods = {
        method
        for name in nearkin.__all__
        for base in getattr(getattr(nearkin, name), "__mro__", ())
        if base.__module__.startswith("nearkin")
        for method, value in vars(base).items()
        if inspect.isfunction(value) and not method.startswith(("_", "set_"))
    }
    assert "query" in methods
    assert {*nearkin.__all__, *methods} <= listed


def public_objects():
    """Every public name, and each method that nearkin gives one, once."""
    found = {name: getattr(nearkin, name) for name in nearkin.__all__}
    for kind in filter(inspect.isclass, list(found.values())):
        for name, member in inspect.getmembers(kind, callable):
            function = inspect.unwrap(getattr(member, "__func__", member))
            ours = str(getattr(function, "__module__", "")).startswith("nearkin")
            if ours and not name.startswith("_") and function not in found.values():
                found[f"{kind.__name__}.{name}"] = function
    return found


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    pyplot.close("all")
    assert tried > failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_describes_the_whole_signature(name):
    subject = PUBLIC[name]
    sections, signature = NumpyDocString(inspect.getdoc(subject)), inspect.signature(subject)
    is_result = inspect.isclass(subject) and not hasattr(subject, "save")
    described = {entry.name.lstrip("*") for entry in sections["Parameters"] if entry.desc}
    assert is_result or described == set(signature.parameters) - {"self", "cls"}
    if inspect.isclass(subject):
        assert sections["Attributes"]
    else:
        assert signature.return_annotation not in (signature.empty, Any)
        assert bool(sections["Returns"]) == (signature.return_annotation is not None)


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


STAND_IN = """
import zlib
import numpy as np

class SentenceTransformer(str):
    def encode(self, text):
        if not isinstance(text, str):
            return np.array([self.encode(each) for each in text])
        places = [zlib.crc32(word.encode()) % 384 for word in text.split()]
        return np.bincount(places, minlength=384)
"""


def test_the_semantic_search_example_answers_the_same_after_a_restart(tmp_path, monkeypatch):
    """Counts of words stand in for the model, which would have to be downloaded."""
    (tmp_path / "sentence_transformers.py").write_text(STAND_IN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    first = run_example("semantic_search.py")
    assert len(first.splitlines()) == 8
    assert run_example("semantic_search.py") == first
    assert len((ROOT / "examples/semantic_search.py").read_text().splitlines()) < 40
