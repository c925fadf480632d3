"""Integers on targets that lack them, against Python's own."""

import functools
import itertools
import operator
import random

import numpy as np
import pytest

from harness import DTYPES, compile_mlir, tool
from tables import Table, evaluate, odd

WIDTHS = [4, 8, 16, 64]
TARGETS = {
    "native": ({}, [4]),
    "tensors": ({"passes": ["--llm-legalize-dtypes=types=i4,i8,i16,i64"]}, WIDTHS),
    "vulkan:baseline": ({"device": "vulkan:baseline"}, WIDTHS),
    "vulkan": ({"device": "vulkan"}, [64]),
    "vulkan:-i8": ({"device": "vulkan:-i8"}, [8]),
    "vulkan:-storage8": ({"device": "vulkan:-storage8"}, [8]),
    "vulkan:-storage16": ({"device": "vulkan:-storage16"}, [16]),
}
CASES = [(target, width) for target, (_, widths) in TARGETS.items() for width in widths]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def signed(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def get_formulas(target, width):
    """Each formula with its oracle, which takes signed numbers and whose result wraps."""

    def unsigned(function):
        return lambda a, b: function(a % 2**width, b % 2**width)

    binary = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "xori": operator.xor,
        "divsi": quotient,
        "remsi": lambda a, b: a - quotient(a, b) * b,
        "floordivsi": operator.floordiv,
        "divui": unsigned(operator.floordiv),
        "remui": unsigned(operator.mod),
        "minsi": min,
        "maxui": unsigned(max),
    }
    formulas = {f"%r = arith.{op} %a, %b : $T": oracle for op, oracle in binary.items()}
    formulas["%r = math.absi %a : $T"] = lambda a, _: abs(a)
    amount = f"%m_ = arith.constant {width - 1} : $T\n%n_ = arith.andi %b, %m_ : $T\n"
    formulas |= {
        amount + "%r = arith.shli %a, %n_ : $T": lambda a, b: a << b % width,
        amount + "%r = arith.shrsi %a, %n_ : $T": lambda a, b: a >> b % width,
        amount + "%r = arith.shrui %a, %n_ : $T": unsigned(lambda a, b: a >> b % width),
        "%c_ = arith.cmpi slt, %a, %b : $T\n%r = arith.extsi %c_ : i1 to $T": lambda a, b: -(a < b),
        # The sum must wrap before it is compared.
        "%x_ = arith.addi %a, %b : $T\n%c_ = arith.cmpi ult, %x_, %b : $T\n"
        "%r = arith.extui %c_ : i1 to $T": unsigned(lambda a, b: a + b >= 2**width),
    }
    if width < 32 or target.startswith("vulkan"):
        formulas |= {
            "%r = math.ctpop %a : $T": unsigned(lambda a, _: a.bit_count()),
            "%r = math.ctlz %a : $T": unsigned(lambda a, _: width - a.bit_length()),
            "%r = math.cttz %a : $T": lambda a, _: (a & -a).bit_length() - 1 if a else width,
        }
    if width < 32:
        formulas |= {
            "%l_, %r = arith.mulsi_extended %a, %b : $T": lambda a, b: a * b >> width,
            "%l_, %r = arith.mului_extended %a, %b : $T": unsigned(lambda a, b: a * b >> width),
            "%i_ = arith.index_cast %a : $T to index\n%f_ = arith.index_cast %i_ : index to i32\n"
            "%k_ = arith.constant 20 : i32\n%h_ = arith.shrsi %f_, %k_ : i32\n"
            "%r = arith.trunci %h_ : i32 to $T": lambda a, _: a >> 20,
        }
    return formulas


@functools.cache
def get_pairs(width):
    """Edges and seeded numbers of every length, without the divisions that are undefined."""
    rng = random.Random(width)
    lowest = -(2 ** (width - 1))
    edges = [0, 1, -1, 3, lowest, ~lowest, 2**32 + 1, 2**32 - 1, 2**31, 2**62 + 2**38 + 1]
    randoms = [rng.getrandbits(rng.randint(1, width)) * rng.choice([1, -1]) for _ in range(1000)]
    pairs = [*itertools.product(edges, edges), *itertools.pairwise(randoms)]
    pairs = [(signed(a, width), signed(b, width)) for a, b in pairs]
    return [(a, b) for a, b in pairs if b and (a, b) != (lowest, -1)]


def get_operands(width):
    return [
        odd(np.array(x).astype(DTYPES[f"i{width}"])) for x in zip(*get_pairs(width), strict=True)
    ]


def get_floats(width):
    """Numbers whose whole parts fit."""
    x = get_operands(width)[0].astype(np.float32)
    return np.where(np.abs(x) < 2.0 ** (width - 1), x * np.float32(0.9), 0)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    @functools.cache
    def run(target):
        options, widths = TARGETS[target]
        tables = {}
        for width in widths:
            name, (a, b) = f"i{width}", get_operands(width)
            to_float = [f"%r = arith.{op} %a : $T to f32" for op in ("sitofp", "uitofp")]
            from_float = [f"%r = arith.fptosi %a : f32 to {name}"]
            less = ["%r = arith.cmpi sle, %a, %b : $T"]
            tables["compute", width] = Table(name, name, list(get_formulas(target, width)), [a, b])
            tables["to_float", width] = Table(name, "f32", to_float, [a])
            tables["from_float", width] = Table("f32", name, from_float, [get_floats(width)])
            tables["less", width] = Table(name, "i1", less, [a, b])
            tables["constant", width] = Table(name, name, ["%r = arith.constant -3 : $T"], [a])
        folder = tmp_path_factory.mktemp("integers") / "bundle"
        return evaluate(tables, lambda source: compile_mlir(source, folder, **options))

    return run


@pytest.mark.parametrize(("target", "width"), CASES)
def test_arithmetic(target, width, results):
    a, b = (x.astype(np.int64).tolist() for x in get_operands(width))
    rows = results(target)["compute", width].astype(np.int64)
    for row, (formula, oracle) in zip(rows, get_formulas(target, width).items(), strict=True):
        expected = [signed(oracle(x, y), width) for x, y in zip(a, b, strict=True)]
        np.testing.assert_array_equal(row, expected, err_msg=formula)
    np.testing.assert_array_equal(results(target)["less", width][0], np.less_equal(a, b))
    np.testing.assert_array_equal(results(target)["constant", width].astype(np.int64), -3)


@pytest.mark.parametrize(("target", "width"), CASES)
def test_conversions(target, width, results):
    a = get_operands(width)[0].astype(np.int64)
    unsigned = a.view(np.uint64) & np.uint64(2**width - 1)
    expected = [a.astype(np.float32), unsigned.astype(np.float32)]
    np.testing.assert_array_equal(results(target)["to_float", width], expected)
    (whole,) = results(target)["from_float", width]
    np.testing.assert_array_equal(whole.astype(np.int64), get_floats(width).astype(np.int64))


@pytest.mark.parametrize("width", WIDTHS)
def test_packed_memory(width, new_folder):
    """Globals, views, copies and vectors on words give what they give on elements."""
    table = np.reshape([signed((i - 7) * 0x123456789, width) for i in range(15)], (3, 5))
    view = "memref<3x5x$T, strided<[?, 2], offset: ?>>"
    source = f"""
      memref.global "private" constant @table : memref<3x5x$T> = dense<{table.tolist()}>
      func.func @f(%rows: index, %columns: index) -> tensor<5x11xf64> {{
        %buffer = memref.alloc(%rows, %columns) : memref<?x?x$T>
        %three = arith.constant 3 : $T
        linalg.fill ins(%three : $T) outs(%buffer : memref<?x?x$T>)
        %table = memref.get_global @table : memref<3x5x$T>
        %view = memref.subview %buffer[1, 1] [3, 5] [1, 2] : memref<?x?x$T> to {view}
        memref.copy %table, %view : memref<3x5x$T> to {view}
        %one = arith.constant 1 : index
        %four = arith.constant 4 : index
        %x = vector.load %buffer[%one, %one] : memref<?x?x$T>, vector<7x$T>
        %y = arith.muli %x, %x : vector<7x$T>
        vector.store %y, %buffer[%four, %four] : memref<?x?x$T>, vector<7x$T>
        %sum = vector.reduction <add>, %y : vector<7x$T> into $T
        memref.store %sum, %buffer[%four, %one] : memref<?x?x$T>
        %result = tensor.generate {{
        ^bb0(%i: index, %j: index):
          %element = memref.load %buffer[%i, %j] : memref<?x?x$T>
          %rounded = arith.sitofp %element : $T to f32
          %number = arith.extf %rounded : f32 to f64
          tensor.yield %number : f64
        }} : tensor<5x11xf64>
        return %result : tensor<5x11xf64>
      }}""".replace("$T", f"i{width}")
    legal = tool("llm-opt", f"--llm-legalize-dtypes=types=i{width}", stdin=source).stdout
    assert f"xi{width}" not in legal

    expected = np.full((5, 11), 3)
    expected[1:4, 1::2] = table
    expected[4, 4:] = [signed(x * x, width) for x in expected[1, 1:8].tolist()]
    expected[4, 1] = signed(sum(expected[4, 4:].tolist()), width)
    actual = compile_mlir(legal, new_folder()).call("f", np.int64(5), np.int64(11))
    np.testing.assert_array_equal(actual, expected.astype(np.float32))
