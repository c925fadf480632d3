"""What a result must be. Needs only NumPy, as it also runs where nothing else is installed."""

from dataclasses import dataclass

import numpy as np

F32_SUMS = 1e-5
"""f32's error in a sum, as a share of the magnitude of its terms."""
HALF_ULP = {"f32": 2.0**-24, "f16": 2.0**-11, "bf16": 2.0**-8}


@dataclass
class Expected:
    """`values`, to within a share of `magnitude` and one rounding to `dtype`, or exactly if there
    is no `magnitude`."""

    values: np.ndarray
    dtype: str
    magnitude: np.ndarray | None = None

    def check(self, actual, precision=F32_SUMS):
        assert actual.shape == self.values.shape, f"{actual.shape} is not {self.values.shape}"
        self._compare(self._widen(actual), self._widen(self.values), precision)

    def _widen(self, array):
        """In .npy files bf16 is bits. So are 8-bit floats, which are only compared exactly."""
        if self.dtype == "bf16" and array.dtype == np.uint16:
            array = (array.astype(np.uint32) << 16).view(np.float32)
        # A signalling NaN is a result like any other.
        with np.errstate(invalid="ignore"):
            return array.astype(np.float64)

    def _compare(self, actual, values, precision):
        if self.magnitude is None:
            right = (actual == values) | (np.isnan(actual) & np.isnan(values))
        else:
            bound = precision * self.magnitude + HALF_ULP[self.dtype] * np.abs(values)
            right = np.abs(actual - values) <= bound
        if right.all():
            return
        wrong = np.argwhere(~right)
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{len(wrong)} of {list(values.shape)} are wrong, from {wrong.min(0).tolist()} to "
            f"{wrong.max(0).tolist()}, by up to {np.abs(actual - values)[~right].max():.3g}; "
            f"{list(first)} is {actual[first]:.6g}, not {values[first]:.6g}"
        )


class Rows(Expected):
    """The norm of each row's error is a share of that row's norm."""

    def _compare(self, actual, values, precision):
        errors = np.linalg.norm(actual - values, axis=-1) / np.linalg.norm(values, axis=-1)
        wrong = np.flatnonzero(~(errors < precision))
        assert not len(wrong), (
            f"{len(wrong)} of {len(errors)} rows are wrong, from {wrong[0]} to {wrong[-1]}, "
            f"by up to {errors.max():.3g} of their norm, where {precision:.3g} is allowed"
        )


def close(values, dtype="f32", magnitude=None):
    """By default the terms have the magnitude of the largest value."""
    if magnitude is None:
        magnitude = np.abs(values).max(initial=0)
    return Expected(values, dtype, np.asarray(magnitude))


@dataclass
class Trial:
    """One call of a function."""

    inputs: list
    outputs: list[Expected]
    threads: int | None = None
