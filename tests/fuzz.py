"""Coverage-guided fuzzing of the readers, with atheris: `make fuzz`.

python fuzz.py models|columns|files [libFuzzer's options]

A target may refuse its input with a ValueError of nearkin's own. Any other error, a crash, a hang
or much memory is a finding.
"""

import contextlib
import copy
import importlib
import pkgutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris
import numpy as np
import pyarrow as pa

from nearkin.search import kernels

# The compiler cannot read instrumented code, so the kernels are loaded first.
for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
    importlib.import_module(module.name)

with atheris.instrument_imports(include=["nearkin"]):
    from nearkin import Index, load
    from nearkin.files.read.formats import ReadOptions, read_table
    from nearkin.storage import archive, format2
    from nearkin.tables.encoder import TableEncoder
    from nearkin.tables.inference import KINDS, read_column, reasons_to_leave_out
    from nearkin.tables.kinds.scale import SCALINGS
    from nearkin.tables.kinds.vector import VectorColumn
    from nearkin.tables.raw_column import RawColumn
    from nearkin.tables.table import Table

SCRATCH = Path(tempfile.mkdtemp()) / "input"
ODD = [None, True, 0, -1, 1, 2, 2**31, 2**40, 1e308, np.nan, "", "x", "cosine", [], {}, np.empty(0)]
TOKENS = (  # noqa: SIM905
    "0|1|7|12|31|000|999|2024|9999999999999999999|e|E|e308|e-400|inf|nan|NA|?|yes|No|Y|.|,|'|-|+|"
    "(|)|%|$|€|mm|/|:|T|Z|+01:00|Jan|sept|1st|am|PM|<|\u2212|\uff11|\u0663|\0| |\xa0|2024-02-29|"
    "01/02/2024|23:59:59|1,234.5|[1, 2, |]|0.5 "
).split("|")


def stored_content():
    for path in sorted(Path(__file__).with_name("stored").glob("*.nearkin")):
        with archive.opened(path) as (kind, content):
            yield path.read_bytes(), kind, content


STORED = list(stored_content())


def places_in(node):
    keys = node if isinstance(node, dict) else range(len(node[:8])) if type(node) is list else ()
    for key in keys:
        yield node, key
        yield from places_in(node[key])


def altered(value, source):
    odd = source.PickValueInList(ODD)
    if not isinstance(value, np.ndarray) or not value.size or source.ConsumeProbability() < 0.2:
        return odd
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        changed = value.copy()
        changed.flat[source.ConsumeIntInRange(0, value.size - 1)] = odd
        others = [value[:-1], value[None], value.T, value.astype(float), value.astype(np.int8)]
        return source.PickValueInList([changed, changed, *others])
    return odd


def models(source):
    """A file with damaged bytes, or one whose content is wrong under a sound checksum."""
    data, kind, content = source.PickValueInList(STORED)
    if source.ConsumeProbability() < 0.2:
        start = source.ConsumeIntInRange(0, len(data))
        end = start + source.ConsumeIntInRange(0, 8)
        SCRATCH.write_bytes(data[:start] + source.ConsumeBytes(8) + data[end:])
    else:
        content = copy.deepcopy(content)
        for _ in range(source.ConsumeIntInRange(1, 2)):
            node, key = source.PickValueInList(list(places_in(content)))
            node[key] = altered(node[key], source)
        archive.save(SCRATCH, kind, content, format2.VERSION)
    if kind == "Index":
        Index.load(SCRATCH, mmap=source.ConsumeBool()).query(None, 2)
    else:
        model, rows = load(SCRATCH), np.arange(3)
        if model.n_neighbors is None:  # which is allowed until it is needed
            model.n_neighbors = 1
        model.predict(model._model.features.inputs(rows, rows))
        str(model.explain(model._model.features.inputs(rows[:1], rows)))


def text(source):
    if source.ConsumeProbability() < 0.1:
        return source.ConsumeUnicodeNoSurrogates(12)
    return "".join(source.PickValueInList(TOKENS) for _ in range(source.ConsumeIntInRange(0, 6)))


def check_column(table, place):
    """It reads the same as new rows as it did as training rows, and has finite coordinates."""
    column = read_column(table, place, kinds=(VectorColumn, *KINDS)).tidied()
    column.shown(slice(None))
    reasons_to_leave_out([column], len(column)), column.likely_markers()
    if column.kind != "category":
        np.testing.assert_array_equal(column.read(RawColumn(table, place)), column.values)
    for scaling in SCALINGS if not column.gaps.all() else ():
        encoder = TableEncoder.fit([column], scaling, 2.0)
        assert np.isfinite(encoder.encode([column.values])).all()


def columns(source):
    file = source.PickValueInList([None, "file"])
    cells = [text(source) for _ in range(source.ConsumeIntInRange(1, 6))]
    check_column(Table(["x"], [pa.array(cells * source.ConsumeIntInRange(1, 3))], file=file), 0)


def files(source):
    marks = [",", ",", ",", ";", "\t", " ", "|", "\n", "\n", "\r", '"', "\n\n", '{"a":', "}\n"]
    count = source.ConsumeIntInRange(0, 30)
    cells = (text(source) + source.PickValueInList(marks) for _ in range(count))
    SCRATCH.write_bytes("".join(cells).encode() + source.ConsumeBytes(200))
    table = read_table(str(SCRATCH), ReadOptions(), [])
    for place in range(len(table.names) if len(table) else 0):
        check_column(table, place)


def run(data):
    try:
        target(atheris.FuzzedDataProvider(data))
    except ValueError as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if not ("nearkin" in Path(origin.filename).parts and origin.line.startswith("raise")):
            raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = {"models": models, "columns": columns, "files": files}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
