"""`llm.recurrence` against NumPy, on ragged batches whose tokens come in any order."""

from dataclasses import dataclass

import numpy as np
import pytest

from expected import Trial, close
from op_suite import PLACES, Suite, check, function, normal, numbered, paged, tensor

INITIAL = [0.5, -2.0]
SEQUENCES, COLUMNS = 3, 12


@dataclass(frozen=True)
class Scan:
    """Gives a moving average, and the greatest input before each token."""

    channels: int
    page_size: int
    dtype: str

    @property
    def source(self):
        state, rows = tensor("?", 2, self.channels, "f32"), tensor("?", self.channels, self.dtype)
        vector = tensor(self.channels, self.dtype)
        operands, types = paged("state", state)
        body = f"""
            %new, %y, %z = llm.recurrence {operands} ins(%x, %keep : {rows}, {vector})
                {{initial = array<f32: {INITIAL[0]}, {INITIAL[1]}>, page_size = {self.page_size}}}
                : {types} -> {rows}, {rows} {{
            ^bb0(%sum: f32, %peak: f32, %element: f32, %factor: f32):
              %half = arith.constant 0.5 : f32
              %slope = math.tanh %factor : f32
              %kept = arith.mulf %sum, %slope : f32
              %part = arith.mulf %element, %half : f32
              %next = arith.addf %kept, %part : f32
              %above = arith.cmpf ogt, %element, %peak : f32
              %top = arith.select %above, %element, %peak : f32
              llm.yield %next, %top, %next, %peak : f32, f32, f32, f32
            }}"""
        arguments = {"state": state, **PLACES, "x": rows, "keep": vector}
        return function(arguments, body, {"new": state, "y": rows, "z": rows})

    def inputs(self, rng, tokens):
        """Sequence 0 starts afresh and the others go on. Their tokens take turns at random."""
        table = rng.permutation(SEQUENCES * COLUMNS).reshape(SEQUENCES, COLUMNS)
        sequences = rng.permutation(np.arange(tokens) % SEQUENCES)
        starts = [0, self.page_size, 3]
        positions = [starts[s] + np.sum(sequences[:t] == s) for t, s in enumerate(sequences)]
        return [
            normal(rng, (table.size, 2, self.channels)),
            *(np.array(indices, np.int32) for indices in (table, sequences, positions)),
            normal(rng, (tokens, self.channels), self.dtype),
            normal(rng, self.channels, self.dtype),
        ]

    def expect(self, state, table, sequences, positions, x, keep):
        state, x, keep = (array.astype(np.float64) for array in (state, x, keep))
        y, z = np.empty_like(x), np.empty_like(x)
        for t, (pages, p) in enumerate(zip(table[sequences], positions, strict=True)):
            total, z[t] = state[pages[(p - 1) // self.page_size]] if p else INITIAL
            y[t] = total * np.tanh(keep) + x[t] / 2
            state[pages[p // self.page_size]] = y[t], np.maximum(z[t], x[t])
        return state, y, z

    def trials(self, rng):
        for tokens in (0, 25):
            inputs, dtypes = self.inputs(rng, tokens), ["f32", self.dtype, self.dtype]
            yield Trial(inputs, list(map(close, self.expect(*inputs), dtypes)))


CASES = numbered([Scan(1, 1, "f32"), Scan(300, 4, "f16"), Scan(32, 3, "bf16")])
SUITE = Suite(CASES)


@SUITE.each(Scan)
def test_recurrence(call, case, rng):
    check(call, case.trials(rng))


@pytest.mark.parametrize("variant", ["tuned", "linalg"])
@pytest.mark.parametrize(
    ("number", "place", "value", "message"),
    [
        (1, (1, 0), -1, "the page table names a page outside"),
        (1, (0, 0), SEQUENCES * COLUMNS, "the page table names a page outside"),
        (2, 0, SEQUENCES, "a sequence has no row"),
        (3, 0, -1, "a position is negative"),
        (3, 0, 4 * COLUMNS, "the cache is full"),
    ],
)
def test_index_out_of_range(variant, number, place, value, message, rng):
    inputs = CASES["scan1"].inputs(rng, 6)
    inputs[number][place] = value
    with pytest.raises(AssertionError, match=f"llm.recurrence: {message}"):
        SUITE.call(variant, "scan1", *inputs)
