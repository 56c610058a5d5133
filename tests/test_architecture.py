"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from pathlib import Path

from support.processes import TESTS

import nearkin

SOURCE = Path(nearkin.__file__).parent
TREES = {
    path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text("utf-8"))
    for path in SOURCE.rglob("*.py")
}
# Named tuples' methods, and what scikit-learn's own recipes read.
CONVENTIONAL = {"_asdict", "_fields", "_make", "_replace", "_fit_X"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def borrowed_names(tree):
    """The private names that a module imports, or reads off others' objects."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {
        node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls", "super()")
    }
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    return set(filter(is_private, ({node.attr for node in attributes} - own) | imported))


def test_no_module_reaches_into_anothers_private_names():
    assert borrowed_names(ast.parse("from a import _b; index._source")) == {"_b", "_source"}
    # The kernels extend Numba through its private hooks.
    found = {
        name: borrowed_names(tree) - CONVENTIONAL
        for name, tree in TREES.items()
        if not name.startswith("search/kernels/")
    }
    assert {name: names for name, names in found.items() if names} == {}


def test_nothing_asks_which_search_or_engine_it_has():
    checks = [
        f"{name}: {ast.unparse(node)}"
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "hasattr")
    ]
    assert checks
    sniffing = r"\([\w.]*(index|search|engine),|(?<!time)(?<!delta)Index\)|Snapshot|Search|Engine"
    assert [check for check in checks if re.search(sniffing, check)] == []


def test_only_the_command_line_names_its_flags():
    flagged = {
        name.partition("/")[0]
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and re.search(r"(^| )--[a-z]", str(node.value))
    }
    assert flagged == {"cli"}


def test_no_test_imports_another():
    sources = [path.read_text("utf-8") for path in TESTS.rglob("*.py")]
    assert not re.findall(r"(?m)^(?:from|import) [\w.]*\btest_\w+", "\n".join(sources))
