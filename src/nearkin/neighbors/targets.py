"""The training rows' targets: classes or amounts, in one output or several."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.classes import class_weights, encode_classes, joined_classes


class Output(NamedTuple):
    values: np.ndarray  # amounts, or places in `classes`
    classes: np.ndarray | None

    def as_given(self, values: Any) -> Any:
        return values if self.classes is None else self.classes[values]

    def extended(self, more: np.ndarray) -> "Output":
        if self.classes is None:
            return Output(np.append(self.values, _amounts(more)), None)
        classes, codes = joined_classes(self.classes, self.values, more)
        return Output(codes, classes)


def _amounts(column: np.ndarray) -> np.ndarray:
    amounts = column.astype(np.float64)
    if len(wrong := np.flatnonzero(~np.isfinite(amounts))):
        raise ValueError(
            f"y has {amounts[wrong[0]]} at row {wrong[0]}; a target must not be NaN or infinite"
        )
    return amounts


def decimals_of(amounts: np.ndarray) -> int | None:
    """Find how the amounts were rounded, if they were. A mean of a few steps gets finer ones."""
    spread = float(np.ptp(amounts) and amounts.std())
    if not 1e-9 < spread < 1e15:
        return None
    coarsest = -math.floor(math.log10(spread / 3))
    for decimals in range(coarsest, max(coarsest, 0) + 7):
        if all((part.round(decimals) == part).all() for part in (amounts[:64], amounts)):
            return decimals
    return None


def name_of(y: Any) -> str:
    return str(getattr(y, "name", None) or "target")


class Targets(NamedTuple):
    outputs: tuple[Output, ...] = ()
    name: str = "target"
    output_names: list[str] | None = None
    flat: bool = True  # whether an answer is one value for each query, and not a row of them
    float32: bool = False  # whether amounts were given so, and plain means are to be too

    @classmethod
    def of(
        cls, y: np.ndarray, name: str, output_names: list[str] | None = None, *, classify: bool
    ) -> "Targets":
        columns = y.reshape(len(y), -1).T
        if classify:
            outputs = tuple(
                Output(codes, classes) for classes, codes in map(encode_classes, columns)
            )
            return cls(outputs, name, output_names, flat=len(outputs) == 1)
        outputs = tuple(Output(_amounts(column), None) for column in columns)
        return cls(outputs, name, output_names, y.ndim == 1, y.dtype == np.float32)

    def extended(self, y: np.ndarray) -> "Targets":
        columns = y.reshape(len(y), -1).T
        if len(columns) != len(self.outputs):
            raise ValueError(
                f"y has shape {y.shape}, but the model has {len(self.outputs)} outputs"
            )
        outputs = tuple(map(Output.extended, self.outputs, columns))
        return self._replace(outputs=outputs, float32=self.float32 and y.dtype == np.float32)

    def expecting(self, classes: Any) -> "Targets":
        """Take in classes that may have no row yet, if there is a single output of classes."""
        first = self.outputs[0]
        if classes is None or first.classes is None or not self.flat:
            return self
        codes, known = first.extended(np.asarray(classes))
        return self._replace(outputs=(Output(codes[: len(first.values)], known),))

    def stacked(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Give one array for each output the shape of `y`."""
        return columns[0] if self.flat else np.stack(columns, axis=1)

    def as_given(self) -> np.ndarray:
        y = self.stacked([output.as_given(output.values) for output in self.outputs])
        return y.astype(np.float32) if self.float32 else y

    def row_weights(self, given: np.ndarray | None, class_weight: Any) -> np.ndarray | None:
        """Multiply the sample weights by those of each row's classes. None is all ones."""
        if class_weight is None:
            return given
        count = len(self.outputs)
        choices = class_weight if isinstance(class_weight, list) else [class_weight] * count
        if len(choices) != count:
            raise ValueError(f"class_weight has {len(choices)} entries, but y has {count} outputs")
        weights = base = np.ones(len(self.outputs[0].values)) if given is None else given
        order = slice(None) if given is None else given.argsort()  # Sums then round alike.
        for choice, (codes, classes) in zip(choices, self.outputs, strict=True):
            assert classes is not None
            weights = weights * class_weights(choice, classes, codes[order], base[order])[codes]
        return weights
