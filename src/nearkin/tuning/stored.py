"""A tuned model in format 2, and back."""

import itertools
import math
from typing import Any, cast

import numpy as np

from nearkin.neighbors import weights as kernels
from nearkin.neighbors.adjustment import LINKS, Adjustment, Effect
from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.dependence import Dependence
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.table_features import TableFeatures, options_for
from nearkin.neighbors.targets import Output, Targets
from nearkin.storage import archive, format1, format2
from nearkin.storage.checks import check_array, check_fields, in_schema_order, record_of, require
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.inference import KINDS
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.composite import Composite
from nearkin.tables.kinds.cycle import CYCLES
from nearkin.tables.kinds.place import PlaceColumn
from nearkin.tables.kinds.scale import SCALINGS
from nearkin.tables.kinds.text import TextColumn
from nearkin.tables.kinds.vector import VectorColumn
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.adjusted_model import AdjustedModel, with_adjustment
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.fitting import fit_without
from nearkin.tuning.scoring import AMOUNT_SCORES, is_class_score
from nearkin.tuning.settings import METRICS, ClassifierSettings, TableSettings
from nearkin.tuning.tuned_model import TunedModel

_COLUMN_KINDS = (*KINDS, *CYCLES, TextColumn, VectorColumn, PlaceColumn)
_KINDS = {True: "AutoKNNClassifier", False: "AutoKNNRegressor"}


def save_model(path: str, model: TunedModel) -> None:
    """Write the file that the estimator would, without the time that scikit-learn takes to load."""
    content = {"settings": model.settings, "fitted": to_stored(model)}
    archive.save(path, _KINDS[model.output.classes is not None], content, format2.VERSION)


def load_model(path: str) -> TunedModel:
    with archive.opened(path) as (kind, content):
        if kind not in _KINDS.values():
            raise archive.WrongKind(f"{path} holds a {kind}, which only Python can use")
        classify = kind == _KINDS[True]
        settings = (ClassifierSettings if classify else TableSettings)(**content["settings"])
        return from_stored(content["fitted"], vars(settings), classify=classify)


def to_stored(model: TunedModel) -> format2.TunedModel:
    features, records = model.features, model.pool.records
    table, encoder, samples = features.table, features.encoder, model.samples
    return {
        "training": {
            "header": table.header,
            "named": table.named,
            "missing": table.missing,
            "columns": [record_of(column, format1.Column) for column in table.columns],
            "left_out": table.left_out,
            "labels": samples.labels,
            "label_name": samples.label_name,
            "target_name": model.targets.name,
            "target_place": table.set_aside[0] if table.set_aside else None,
            "targets": model.output.values,
            "classes": model.output.classes,
            "sample_weights": samples.weights,
            "rows_without_target": samples.without_target,
            "used": cast(np.ndarray, samples.used),
        },
        "names": [column.name for column in encoder.columns],
        "codings": [record_of(each, each.schema) for each in encoder.encodings],
        "column_weights": encoder.weights,
        "distance": [features.metric, encoder.p],
        "scaling": features.scaling,
        "kernel": str(model.vote.weighting),
        "k": model.vote.k,
        "curve": record_of(model.curve, format1.Curve),
        "order": records.order,
        "row_weights": records.by_training_row(records.weights),
        "originals": model.originals,
        "leaks": model.leaks,
        "unknown_gaps": [c.name for c in itertools.compress(encoder.columns, encoder.unknown)],
        "dependence": record_of(samples.dependence, format2.Dependence),
        "rows_without_values": samples.without_values,
        "target_markers": list(model.target_markers),
        "class_factors": model.vote.class_factors,
        "threshold": model.threshold,
        "later_rows": model.later_rows,
        "blends": encoder.blends,
        "adjustment": _stored_adjustment(model.adjustment)
        if isinstance(model, AdjustedModel)
        else None,
    }


def _stored_adjustment(adjustment: Adjustment) -> Any:
    effects = [
        format2.Effect(
            place=place, basis=basis.name, fields=record_of(basis, basis.schema), table=table
        )
        for place, basis, table in adjustment.effects
    ]
    return record_of(adjustment, format2.Adjustment) | {"effects": effects}


def _adjustment(stored: format2.Adjustment, model: TunedModel) -> Adjustment:
    columns, classes = model.features.encoder.columns, model.output.classes
    outputs, effects = 1 if classes is None else len(classes), []
    for fields in stored["effects"]:
        require(0 <= fields["place"] < len(columns), "effects")
        column, table = columns[fields["place"]], fields["table"]
        require(fields["basis"] == column.basis_kind.name, "effects")
        basis = column.basis_kind(*in_schema_order(fields["fields"], column.basis_kind.schema))
        require(
            basis.suits(column.levels, column.values) and table.shape == (basis.size, outputs),
            "effects",
        )
        check_array(table.ravel(), "effects", "f", table.size)
        effects.append(Effect(fields["place"], basis, table))
    rows, held_out = stored["held_rows"], stored["held_out"]
    check_array(rows, "held-out rows", "i", len(held_out), 0, model.samples.size)
    check_array(held_out.ravel(), "held-out rows", "f", len(rows) * outputs)
    check_array(stored["intercept"], "intercept", "f", outputs)
    require(
        effects
        and held_out.ndim == 2
        and 0 < stored["strength"] <= 1
        and stored["ceiling"] > -math.inf,
        "adjustment",
    )
    require(stored["link"] in LINKS and (stored["link"] == "softmax") == (outputs > 1), "link")
    return Adjustment(effects, *in_schema_order(stored, format2.Adjustment)[1:])


def from_stored(
    stored: format2.TunedModel, settings: dict[str, Any], *, classify: bool
) -> TunedModel:
    stored = format2.upgraded(stored)
    check_fields(stored, format2.TunedModel)
    _check_rows(stored, classify=classify)
    _check_choices(stored)
    training, order = stored["training"], stored["order"]
    features = _features(stored, n_jobs=settings["n_jobs"], device=settings["device"])
    originals = order.argsort()[stored["originals"][order]]
    records = Records(
        (), training["targets"][order], stored["row_weights"][order], originals, order
    )
    pool = features.pool_of(records)
    require(pool.search.size, "coordinates")  # Building the search checks that they are finite.
    output = Output(training["targets"], training["classes"])
    samples = Samples(
        len(order),
        training["labels"],
        training["sample_weights"],
        training["label_name"],
        training["used"],
        training["rows_without_target"],
        stored["rows_without_values"],
        Dependence(*in_schema_order(stored["dependence"], format2.Dependence)),
    )
    model = TunedModel(
        features,
        pool,
        Targets((output,), training["target_name"]),
        samples,
        Vote(stored["k"], stored["kernel"], share_ties=True, class_factors=stored["class_factors"]),
        settings,
        ErrorCurve(*in_schema_order(stored["curve"], format1.Curve)),
        stored["leaks"],
        fit_without,
        stored["target_markers"],
        stored["threshold"],
        stored["later_rows"],
    )
    adjustment = stored["adjustment"]
    return with_adjustment(model, _adjustment(adjustment, model) if adjustment else None)


def _features(stored: format2.TunedModel, **search: Any) -> TableFeatures:
    training, (metric, p) = stored["training"], stored["distance"]
    kinds, columns = {kind.kind: kind for kind in _COLUMN_KINDS}, dict[str, Column]()
    for fields in training["columns"]:
        name, values = fields["name"], fields["values"]
        require(fields["kind"] in kinds and values.shape[:1] == stored["order"].shape, name)
        column = columns[name] = kinds[fields["kind"]](
            name, values, fields["levels"], fields["unit"]
        )
        require(values.ndim == 1 or isinstance(column, Composite), name)
        require(column.is_sound() and all(source in columns for source in column.sources), name)
    place = training["target_place"]
    table = TypedTable(
        training["header"],
        training["named"],
        training["missing"],
        list(columns.values()),
        training["left_out"],
        None if place is None else (place, training["target_name"]),
    )
    require(sorted(stored["names"]) == sorted(column.name for column in table.kept), "columns")
    parts = [part.name for column in table.kept for part in column.parts]
    require(set(table.needed) <= set(table.header) & {*stored["names"], *parts}, "columns")
    used = [columns[name] for name in stored["names"]]
    encodings = [c.restore_encoding(each) for c, each in zip(used, stored["codings"], strict=True)]
    unknown = np.isin(stored["names"], stored["unknown_gaps"])
    encoder = TableEncoder.of(used, encodings, unknown).weighted(stored["column_weights"], p)
    if (blends := stored["blends"]) is not None:
        require(blends.shape[1:] == (len(used),) and blends.dtype == float, "blends")
        encoder = encoder.blended(blends)
    return TableFeatures(
        table, encoder, metric, options_for(metric, p, **search), stored["scaling"]
    )


def _check_rows(stored: format2.TunedModel, *, classify: bool) -> None:
    training, count = stored["training"], len(stored["order"])
    classes, labels, used = training["classes"], training["labels"], training["used"]
    require(classify == (classes is not None), "classes")
    if classes is not None:
        require(classes.shape == (len(set(classes.tolist())),), "classes")
        check_array(training["targets"], "targets", "i", count, 0, len(classes))
    else:
        check_array(training["targets"], "targets", "f", count)
    for rows in (stored["order"], stored["originals"]):
        check_array(rows, "order of rows", "i", count, 0, count)
    for weights in (stored["row_weights"], training["sample_weights"]):
        check_array(np.ones(count) if weights is None else weights, "weights", "f", count, 0)
    if (groups := stored["dependence"]["groups"]) is not None:
        check_array(groups, "groups", "i", count, 0)
    if (times := stored["dependence"]["times"]) is not None:
        require(times.shape == (count,) and times.dtype == float, "times")
    if (factors := stored["class_factors"]) is not None:
        check_array(factors, "class factors", "f", 0 if classes is None else len(classes), 0)
    require(np.bincount(stored["order"]).max() == 1, "order of rows")
    require(0 <= stored["later_rows"] < count, "later rows")
    require(labels is None or labels.shape == (count,), "labels")
    require(used.dtype == bool and used.ndim == 1 and used.sum() == count, "used rows")


def _check_choices(stored: format2.TunedModel) -> None:
    curve, ks = stored["curve"], stored["curve"]["ks"]
    check_array(stored["column_weights"], "column weights", "f", len(stored["codings"]), 0)
    require(
        stored["scaling"] in SCALINGS and stored["kernel"] in kernels.NAMES, "scaling or kernel"
    )
    require(stored["distance"][0] in METRICS, "metric")
    require(curve["scoring"] in AMOUNT_SCORES or is_class_score(curve["scoring"]), "curve")
    require(stored["k"] in ks, "curve")
    check_array(ks, "curve", "i", len(curve["errors"]), 1, len(stored["order"]) + 1)
    for errors in (curve["errors"], curve["standard_errors"]):
        require(errors.shape == ks.shape and errors.dtype == float, "curve")
