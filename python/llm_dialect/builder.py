"""Builds functions of llm ops. Each op's formula is in docs/dialect.md and its reference."""

import inspect
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_dialect import _compiler
from llm_dialect.dtypes import DTYPES
from llm_dialect.ir import Context, Module
from llm_dialect.support import Error, StrPath

Shape = Iterable[int | None]
# The page table, and each token's sequence and position.
Places = tuple["Value", "Value", "Value"]


class Value:
    """An argument of a function, or a result of an op."""

    def __init__(self, native: _compiler.Value, scope: tuple[_compiler.Builder, str]) -> None:
        self._native = native
        # Keeps the IR alive, and tells one function's values from another's.
        self._scope = scope

    @property
    def type(self) -> str:
        return str(self._native.type)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """`None` is a size known only at run time. A cache has that of one token's keys."""
        return tuple(self._native.type.shape)

    def __repr__(self) -> str:
        return f"<Value of type {self.type}>"


class Builder:
    """Makes a module, one function at a time. Types are given in MLIR's syntax.

    Each op is verified as it is added, and its location is the line that added it.
    """

    def __init__(self) -> None:
        self._context = Context()
        self._native = _compiler.Builder(self._context.native)
        self._scope: tuple[_compiler.Builder, str] | None = None

    def function(self, name: str, *inputs: str) -> tuple[Value, ...]:
        """Starts a function with inputs of these types, and gives its arguments."""
        self._check_outside_function()
        with self._working() as b:
            arguments = b.begin_function(name.encode(), [b.parse_type(t) for t in inputs])
        self._scope = (b, name)
        return self._wrap(arguments)

    def returns(self, *results: Value) -> None:
        """Ends the function."""
        with self._working() as b:
            b.end_function(self._unwrap(results))
        self._scope = None

    def finish(self) -> Module:
        """The module of all functions so far."""
        self._check_outside_function()
        with self._context.working() as diagnostics:
            return Module(self._context, self._native.finish(), diagnostics)

    def op(
        self,
        name: str,
        *operands: Value,
        result: str | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> Value:
        """Any op with one result and no region, such as `op("arith.addf", x, y)`.

        Attributes are in MLIR's syntax. By default the result has the first operand's type.
        """
        if result is None and not operands:
            raise Error(f"{name} has no operand, so it needs a result type")
        with self._working() as b:
            parsed = {key: b.parse_attribute(text) for key, text in (attributes or {}).items()}
            return self._add(name, operands, b.parse_type(result) if result else None, parsed)

    def constant(self, array: NDArray[Any]) -> Value:
        """A tensor whose data is copied into the IR."""
        names = [n for n, dtype in DTYPES.items() if dtype == array.dtype and n != "i1"]
        if not names:
            raise Error(f"a constant cannot have the type {array.dtype}")
        with self._working() as b:
            tensor = self._tensor(array.shape, names[0])
            value = b.dense(tensor, array.tobytes())
            return self._add("arith.constant", [], tensor, {"value": value})

    def weight(self, file: StrPath, name: str, type: str) -> Value:
        """A tensor in a checkpoint's file, which is read when the bundle is written."""
        with self._working() as b:
            path = b.string(os.fsencode(Path(file).absolute()))
            source = {"file": path, "tensor": b.string(name.encode())}
            return self._add("llm.weight", [], b.parse_type(type), source)

    def quantize(self, matrix: Value, scheme: str) -> Value:
        match matrix.shape:
            case (int(rows), int(columns)):
                with self._working() as b:
                    result = b.quantized_type(rows, columns, scheme)
                    return self._add("llm.quantize", [matrix], result)
        raise Error(f"only a matrix of static shape can be quantized, not {matrix.type}")

    def dequantize(self, matrix: Value, dtype: str = "f32") -> Value:
        with self._working():
            return self._add("llm.dequantize", [matrix], self._tensor(matrix.shape, dtype))

    def quantized_matmul(self, x: Value, weight: Value, *, activations: str = "f32") -> Value:
        """`x` times the transposed `weight`, in the element type of `x`."""
        with self._working() as b:
            result = b.tensor_type([*x.shape[:1], *weight.shape[:1]], x._native.type.element)
            precision = b.parse_attribute(f"#llm<activations {activations}>")
            return self._add("llm.quantized_matmul", [x, weight], result, activations=precision)

    def embedding(self, table: Value, ids: Value, dtype: str = "f32") -> Value:
        with self._working():
            result = self._tensor([*ids.shape[:1], *table.shape[1:]], dtype)
            return self._add("llm.embedding", [table, ids], result)

    def rms_norm(self, x: Value, weight: Value, *, epsilon: float) -> Value:
        with self._working():
            return self._add("llm.rms_norm", [x, weight], epsilon=self._f32(epsilon))

    def layer_norm(
        self, x: Value, weight: Value, bias: Value | None = None, *, epsilon: float
    ) -> Value:
        with self._working():
            return self._add("llm.layer_norm", [x, weight, bias], epsilon=self._f32(epsilon))

    def rope(
        self,
        x: Value,
        positions: Value,
        *,
        base: float | None = None,
        frequencies: Iterable[float] | None = None,
        interleaved: bool = False,
    ) -> Value:
        with self._working() as b:
            return self._add(
                "llm.rope",
                [x, positions],
                base=self._f32(base),
                frequencies=None
                if frequencies is None
                else b.f32_array([*map(float, frequencies)]),
                interleaved=self._unit(interleaved),
            )

    def attention(
        self,
        query: Value,
        key: Value | None = None,
        value: Value | None = None,
        *,
        cache: Value | None = None,
        places: Places | None = None,
        mask: Value | None = None,
        causal: bool = False,
        window: int | None = None,
        scale: float | None = None,
        soft_cap: float | None = None,
    ) -> Value:
        """Attention over `key` and `value`, or over a `cache` at `places`, which is causal."""
        operands = [query, key, value, cache, *(places or [None] * 3), mask]
        with self._working() as b:
            present = ", ".join(str(int(operand is not None)) for operand in operands)
            return self._add(
                "llm.attention",
                operands,
                operandSegmentSizes=b.parse_attribute(f"array<i32: {present}>"),
                causal=self._unit(causal or cache is not None),
                window=None if window is None else b.parse_attribute(f"{window:d} : i32"),
                scale=self._f32(scale),
                soft_cap=self._f32(soft_cap),
            )

    def kv_create(
        self, pages: int, heads: int, head_size: int, dtype: str = "f16", *, page_size: int = 32
    ) -> Value:
        with self._working() as b:
            result = b.kv_cache_type(heads, head_size, b.parse_type(dtype), page_size)
            return self._add("llm.kv_create", [self._index(pages)], result)

    def kv_append(self, cache: Value, places: Places, key: Value, value: Value) -> Value:
        return self.op("llm.kv_append", cache, *places, key, value)

    def kv_read(self, cache: Value, places: Places, dtype: str = "f32") -> tuple[Value, Value]:
        """The keys and the values."""
        with self._working() as b:
            heads = self._tensor([*places[2].shape[:1], *cache.shape], dtype)
            results = b.add_op("llm.kv_read", self._unwrap([cache, *places]), [heads, heads], [])
        key, value = self._wrap(results)
        return key, value

    def kv_copy_pages(self, cache: Value, sources: Value, destinations: Value) -> Value:
        return self.op("llm.kv_copy_pages", cache, sources, destinations)

    def split_heads(self, x: Value, heads: int) -> Value:
        """`[T, heads * size]` as `[T, heads, size]`."""
        match x.shape:
            case (tokens, int(width)) if heads > 0 and width % heads == 0:
                size = width // heads
            case _:
                raise Error(f"{x.type} cannot be split into {heads} heads")
        with self._working() as b:
            dynamic = None if tokens is not None else self._token_count(x)
            first = np.iinfo(np.int64).min if tokens is None else tokens
            return self._add(
                "tensor.expand_shape",
                [x, dynamic],
                b.tensor_type([tokens, heads, size], x._native.type.element),
                reassociation=b.parse_attribute("[[0], [1, 2]]"),
                static_output_shape=b.parse_attribute(f"array<i64: {first}, {heads}, {size}>"),
            )

    def merge_heads(self, x: Value) -> Value:
        """`[T, heads, size]` as `[T, heads * size]`."""
        sizes = [size for size in x.shape[1:] if size is not None]
        with self._working() as b:
            result = b.tensor_type([*x.shape[:1], math.prod(sizes)], x._native.type.element)
            groups = b.parse_attribute("[[0], [1, 2]]")
            return self._add("tensor.collapse_shape", [x], result, reassociation=groups)

    @contextmanager
    def _working(self) -> Iterator[_compiler.Builder]:
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__") in (__name__, "contextlib"):
            frame = frame.f_back
        with self._context.working():
            if frame:
                self._native.locate(os.fsencode(frame.f_code.co_filename), frame.f_lineno)
            yield self._native

    def _add(
        self,
        name: str,
        operands: Iterable[Value | None],
        result: _compiler.Type | None = None,
        attributes: Mapping[str, _compiler.Attribute] | None = None,
        /,
        **optional: _compiler.Attribute | None,
    ) -> Value:
        """Leaves out the operands and attributes that are `None`."""
        values = self._unwrap(operand for operand in operands if operand is not None)
        given = [(k, v) for k, v in {**(attributes or {}), **optional}.items() if v is not None]
        return self._wrap(self._native.add_op(name, values, [result or values[0].type], given))[0]

    def _check_outside_function(self) -> None:
        if self._scope:
            raise Error(f"the function '{self._scope[1]}' has not been ended by `returns`")

    def _unwrap(self, values: Iterable[Value]) -> list[_compiler.Value]:
        if not self._scope:
            raise Error("no function has been started by `function`")
        natives = []
        for value in values:
            if not isinstance(value, Value) or value._scope is not self._scope:
                raise Error(f"{value!r} is not a value of the function '{self._scope[1]}'")
            natives.append(value._native)
        return natives

    def _wrap(self, natives: list[_compiler.Value]) -> tuple[Value, ...]:
        assert self._scope
        return tuple(Value(native, self._scope) for native in natives)

    def _tensor(self, shape: Shape, dtype: str) -> _compiler.Type:
        return self._native.tensor_type(list(shape), self._native.parse_type(dtype))

    def _f32(self, value: float | None) -> _compiler.Attribute | None:
        return None if value is None else self._native.f32(value)

    def _unit(self, is_set: bool) -> _compiler.Attribute | None:
        return self._native.parse_attribute("unit") if is_set else None

    def _index(self, value: int) -> Value:
        return self.op("arith.constant", result="index", attributes={"value": f"{value:d} : index"})

    def _token_count(self, x: Value) -> Value:
        return self.op("tensor.dim", x, self._index(0), result="index")
