"""Each run-time check fails the call with its message, and passes at its limit."""

import re

import numpy as np
import pytest

from op_suite import LIST, PLACES, Cache, Suite, function, paged

CACHE = Cache(1, 2, "f32", 4)
ROWS = "tensor<?x1x2xf32>"
MATRIX = "tensor<?x2xf32>"
VECTOR = "tensor<?xf32>"
MASK = "tensor<?x?xi1>"
OPERANDS, TYPES = paged("c", CACHE)
QUANTIZED = "!llm.quantized<4x2, q4_0>"


def ints(*values):
    return np.array(values, np.int32)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


# Each argument's type, and a value with which every function succeeds. The
# cache has room for 8 tokens.
ARGUMENTS = {
    "c": (CACHE, ones(2, 1, 2, 8)),
    "table": (PLACES["table"], ints([1, 0])),
    "sequences": (LIST, ints(0, 0)),
    "positions": (LIST, ints(6, 7)),
    "q": (ROWS, ones(2, 1, 2)),
    "k": (ROWS, ones(2, 1, 2)),
    "v": (ROWS, ones(2, 1, 2)),
    "mask": (MASK, ones(2, 2, dtype=bool)),
    "wide": (MASK, ones(2, 8, dtype=bool)),
    "ids": (LIST, ints(0, 3)),
    "source": (LIST, ints(0)),
    "target": (LIST, ints(1)),
    "count": ("tensor<1xi32>", ints(1)),
    "x": (MATRIX, ones(4, 2)),
    "y": (MATRIX, ones(4, 2)),
    "w": ("tensor<4x2xf32>", ones(4, 2)),
    "signal": (VECTOR, ones(5)),
    "taps": (VECTOR, ones(2)),
    "out": (VECTOR, ones(4)),
}
QUANTIZE = f"%m = llm.quantize %w : tensor<4x2xf32> -> {QUANTIZED}\n"
# The body and the result's type.
FUNCTIONS = {
    "append": (f"%r = llm.kv_append {OPERANDS}, %k, %v : {TYPES}, {ROWS}", CACHE),
    "read": (
        f"%r, %s = llm.kv_read {OPERANDS} : {TYPES} -> tensor<2x1x2xf32>",
        "tensor<2x1x2xf32>",
    ),
    "paged": (
        f"%r = llm.attention %q cache({OPERANDS} : {TYPES}) mask(%wide : {MASK})"
        f" {{causal}} : {ROWS}",
        ROWS,
    ),
    "plain": (
        f"%r = llm.attention %q keys(%k, %v : {ROWS}, {ROWS}) mask(%mask : {MASK}) : {ROWS}",
        ROWS,
    ),
    "copy": (f"%r = llm.kv_copy_pages %c, %source, %target : {CACHE}, {LIST}", CACHE),
    "create": (
        f"""%c0 = arith.constant 0 : index
        %i = tensor.extract %count[%c0] : tensor<1xi32>
        %n = arith.index_cast %i : i32 to index
        %r = llm.kv_create %n : {Cache(4, 32, "f16", 4)}""",
        Cache(4, 32, "f16", 4),
    ),
    "rope": (f"%r = llm.rope %q, %positions {{base = 2.0 : f32}} : {ROWS}, {LIST}", ROWS),
    "lookup": (f"%r = llm.embedding %x, %ids : {MATRIX}, {LIST} -> {MATRIX}", MATRIX),
    "embed": (QUANTIZE + f"%r = llm.embedding %m, %ids : {QUANTIZED}, {LIST} -> {MATRIX}", MATRIX),
    "matmul": (
        QUANTIZE + f"%r = llm.quantized_matmul %x, %m : {MATRIX}, {QUANTIZED} -> tensor<4x4xf32>",
        "tensor<4x4xf32>",
    ),
    "add": (
        f"%r = linalg.add ins(%x, %y : {MATRIX}, {MATRIX}) outs(%x : {MATRIX}) -> {MATRIX}",
        MATRIX,
    ),
    "convolve": (
        f"%r = linalg.conv_1d ins(%signal, %taps : {VECTOR}, {VECTOR}) outs(%out : {VECTOR})"
        f" -> {VECTOR}",
        VECTOR,
    ),
}
TYPES_BY_NAME = {name: type_ for name, (type_, _) in ARGUMENTS.items()}
SUITE = Suite(
    {
        name: function(TYPES_BY_NAME, body, {"r": str(result)})
        for name, (body, result) in FUNCTIONS.items()
    }
)

PAGE_FAULTS = [
    ({"sequences": ints(0, 1)}, "a sequence has no row in the page table"),
    ({"sequences": ints(-1, 0)}, "a sequence has no row in the page table"),
    ({"positions": ints(-1, 0)}, "a position is negative"),
    ({"positions": ints(7, 8)}, "the cache is full"),
    ({"positions": ints(0, 2**31 - 1)}, "the cache is full"),
    ({"table": ints([1, 2])}, "the page table names a page outside the cache"),
    ({"table": ints([1, -1])}, "the page table names a page outside the cache"),
]
TOKENS = "differ in their number of tokens"
FAULTS = [
    *[
        (name, change, f"llm.{op}: {cause}")
        for name, op in [("append", "kv_append"), ("read", "kv_read"), ("paged", "attention")]
        for change, cause in PAGE_FAULTS
    ],
    ("append", {"sequences": ints(0)}, f"llm.kv_append: positions and sequences {TOKENS}"),
    ("append", {"k": ones(1, 1, 2)}, f"llm.kv_append: positions and key {TOKENS}"),
    ("append", {"v": ones(3, 1, 2)}, f"llm.kv_append: positions and value {TOKENS}"),
    ("read", {"sequences": ints(0), "positions": ints(0)}, f"positions and key {TOKENS}"),
    ("paged", {"table": ints([2, 0])}, "llm.attention: the page table names a page outside"),
    ("paged", {"positions": ints(0)}, f"llm.attention: query and positions {TOKENS}"),
    ("paged", {"wide": ones(2, 7, dtype=bool)}, "llm.attention: the mask is too narrow"),
    ("plain", {"mask": ones(1, 2, dtype=bool)}, f"llm.attention: query and mask {TOKENS}"),
    ("plain", {"mask": ones(2, 1, dtype=bool)}, "llm.attention: the mask's width is not"),
    ("plain", {"v": ones(1, 1, 2)}, "llm.attention: key and value differ in length"),
    ("copy", {"source": ints(0, 0)}, "llm.kv_copy_pages: from and to differ in length"),
    ("copy", {"source": ints(2)}, "llm.kv_copy_pages: a page to copy from is outside"),
    ("copy", {"target": ints(-1)}, "llm.kv_copy_pages: a page to copy to is outside"),
    ("create", {"count": ints(-1)}, "llm.kv_create: the number of pages is negative"),
    ("create", {"count": ints(2**30 + 1)}, "llm.kv_create: the cache would have more than 2^40"),
    ("rope", {"positions": ints(0)}, f"llm.rope: input and positions {TOKENS}"),
    ("lookup", {"x": ones(3, 2)}, "llm.embedding: an id is outside the table"),
    ("embed", {"ids": ints(4)}, "llm.embedding: an id is outside the table"),
    ("embed", {"ids": ints(0, -1)}, "llm.embedding: an id is outside the table"),
    ("matmul", {"x": ones(5, 2)}, f"llm.quantized_matmul: input and result {TOKENS}"),
    ("add", {"y": ones(3, 2)}, "linalg.add: axis 0 of operand 0 and axis 0 of operand 1 differ"),
    ("convolve", {"signal": ones(4)}, "linalg.conv_1d: axis 0 of operand 0 is indexed out of"),
]


def call(path, name, change):
    inputs = {argument: value for argument, (_, value) in ARGUMENTS.items()} | change
    return SUITE.call(path, name, *inputs.values())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_arguments_at_their_limits_pass(path, name):
    assert np.isfinite(call(path, name, {})).all()


@pytest.mark.parametrize(("name", "change", "message"), FAULTS)
def test_fault_is_named(path, name, change, message):
    # The harness asserts that llm-run succeeds, and quotes its status and its message.
    with pytest.raises(AssertionError, match=f"exited with 1:\n.*{re.escape(message)}"):
        call(path, name, change)
