"""The validation error of each k, and what to make of it."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nearkin.runtime.tensors import to_host
from nearkin.tuning.scoring import error_name, is_class_score

_ELBOW = 0.1  # of the error's whole fall, still to come


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve:
    """The data of `nearkin.Curve`, which describes it."""

    ks: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray
    scoring: str
    method: str
    any_k: bool = False

    @property
    def error_name(self) -> str:
        return error_name(self.scoring)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`ks`, `errors` and `standard_errors` in NumPy, even if they are tensors."""
        return to_host(self.ks), to_host(self.errors), to_host(self.standard_errors)

    def error_at(self, k: int) -> float:
        """Look up the error of one k.

        Parameters
        ----------
        k : int
            One of `ks`.

        Returns
        -------
        float
            Its entry in `errors`.

        Raises
        ------
        ValueError
            If that k was not tried.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.choose_k([[0], [1], [10], [11]], ["a", "a", "b", "b"]).error_at(1)
        0.0
        """
        return float(self.arrays[1][self.arrays[0].tolist().index(k)])

    def _first_within(self, margin: float) -> int:
        """Find the first eligible k whose error is within a margin of the least."""
        ks, errors = (part[self._eligible] for part in self.arrays[:2])
        return int(ks[np.argmax(errors <= errors.min() * (1 + 1e-12) + margin)])

    @property
    def _eligible(self) -> np.ndarray:
        """For classes, one neighbour must not decide and two classes must not tie."""
        ks = self.arrays[0]
        odd = (ks % 2 == 1) & (ks >= 3) & is_class_score(self.scoring) & (not self.any_k)
        return odd if odd.any() else ~odd

    @property
    def best_k(self) -> int:
        """The k of least error; for classes, among odd ks from 3, unless `any_k` was given."""
        return self._first_within(0)

    @property
    def elbow_k(self) -> int:
        """The first such k by which the error has made nine tenths of its fall to the best."""
        ks, errors, _ = self.arrays
        fall = errors[ks <= self.best_k].max() - self.error_at(self.best_k)
        return self._first_within(_ELBOW * fall)

    @property
    def notes(self) -> list[str]:
        (ks, errors, _), notes = self.arrays, []
        if errors.min() < self.error_at(self.best_k) * (1 - 1e-12):
            k = ks[errors.argmin()]
            why = "one neighbour would decide" if k == 1 else "two classes could tie"
            notes.append(
                f"k={k} scored better ({figure(in_own_unit(self).errors.min())}), but then {why}."
            )
        if self.best_k == ks[self._eligible][-1] and len(ks) > 1:
            notes.append("The best k is the last one tried, so a larger one may be better still.")
        return notes

    def __repr__(self) -> str:
        ks, best = self.arrays[0], self.best_k
        readable = in_own_unit(self)
        headline = (
            f"The best k is {best}, with {error_words(self, best)} "
            f"± {figure(readable.spreads[ks == best][0], 2)} ({self.method}, k from {ks[0]} to "
            f"{ks[-1]}). The elbow is at k={self.elbow_k}."
        )
        caveat = "That score chose k, so it flatters it."
        return "\n".join([headline, *self.notes, caveat])


class Readable(NamedTuple):
    name: str
    errors: np.ndarray
    spreads: np.ndarray


def in_own_unit(curve: ErrorCurve) -> Readable:
    """People know what an error of 300,000 is, and not what its square is."""
    _, errors, spreads = curve.arrays
    if curve.scoring != "squared_error":
        return Readable(curve.error_name, errors, spreads)
    roots = np.sqrt(errors)
    return Readable(f"root {curve.error_name}", roots, spreads / np.where(roots > 0, 2 * roots, 1))


def error_words(curve: ErrorCurve, k: int) -> str:
    name, errors, _ = in_own_unit(curve)
    return f"a {name} of {figure(errors[curve.arrays[0] == k][0])}"


def figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= value < 1e15 else f"{value:.{digits}g}"
