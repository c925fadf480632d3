"""Calls a bundle's functions on arrays."""

import threading
from typing import Any

import numpy as np

from llm_dialect import _runtime
from llm_dialect.dtypes import DTYPES, FOREIGN
from llm_dialect.support import Error


class Function:
    """A compiled function, which `bundle[name]` gives."""

    def __init__(
        self, context: _runtime.Context, lock: threading.RLock, entry: dict[str, Any]
    ) -> None:
        self.name: str = entry["name"]
        inputs, outputs = entry["inputs"], entry["outputs"]
        self.inputs: list[dict[str, Any]] = inputs
        """As the manifest describes them."""
        mutable = [bool(buffer.get("mutable")) for buffer in inputs]
        self._call = _runtime.Function(context, self.name, mutable).call
        self._lock = lock
        self._adapted_inputs = {
            index: buffer["dtype"]
            for index, buffer in enumerate(inputs)
            if buffer["dtype"] in FOREIGN or not buffer["shape"]
        }
        self._foreign_outputs = [
            (index, FOREIGN[buffer["dtype"]])
            for index, buffer in enumerate(outputs)
            if buffer["dtype"] in FOREIGN
        ]

    def __call__(self, *inputs: object) -> Any:
        """Gives the one result as a NumPy array, or else a tuple of all.

        Inputs are read where they lie: each is a contiguous NumPy or DLPack array of the exact
        type. A scalar may also be a Python number.
        """
        if self._adapted_inputs:
            inputs = tuple(self._adapt(index, value) for index, value in enumerate(inputs))
        with self._lock:
            results = self._call(inputs)
        for index, dtype in self._foreign_outputs:
            results[index] = results[index].view(dtype)
        return results[0] if len(results) == 1 else tuple(results)

    def _adapt(self, index: int, value: object) -> object:
        if (name := self._adapted_inputs.get(index)) is None:
            return value
        dtype = DTYPES[name]
        if isinstance(value, np.generic):
            value = np.asarray(value)
        elif isinstance(value, int | float):
            value = self._convert_number(index, value, name)
        if name in FOREIGN and isinstance(value, np.ndarray) and value.dtype == dtype:
            return value.view(f"u{dtype.itemsize}")
        return value

    def _convert_number(self, index: int, number: float, name: str) -> object:
        """Floats round. An integer type takes only what it holds exactly."""
        try:
            array = np.asarray(number, DTYPES[name])
            if not name.startswith("i") or array.item() == number:
                return array
        except (OverflowError, ValueError, TypeError):
            pass
        raise Error(f"input {index} of '{self.name}' is an {name}, which cannot hold {number}")
