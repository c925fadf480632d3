"""Each op that OpenCL C spells differently, on scalars and on vectors, against Python and NumPy."""

import itertools
import operator
import re

import numpy as np
import pytest

from harness import tool
from test_opencl import assert_plain_opencl

RELATIONS = {name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}
EDGES = [0, -0.0, 1, -1, 0.5, -1.5, 2.5, 3, 1e-30, -7e20, 3e38, np.inf, -np.inf, np.nan]


def program(scalar, lanes, bodies, prologue="", device="opencl"):
    """A function of `a`, `b` and `which`, that gives `%r` of the body with the number `which`.

    In the bodies `<T>` is the type of `%a` and `%b`, `<B>` and `<I>` those of as many i1 and i32,
    and `#` the body's number. With vectors, one lane has the operands and the others do not.
    """
    wrap = "vector<4x{}>".format if lanes else str
    if lanes:
        lines = ["%a = vector.from_elements %y, %y, %x, %y : <T>"]
        lines += ["%b = vector.from_elements %x, %x, %y, %x : <T>"]
    else:
        lines = ["%a = arith.bitcast %x : <T> to <T>", "%b = arith.bitcast %y : <T> to <T>"]
    lines.append(prologue)
    chosen = "%a"
    for i, body in enumerate(bodies):
        lines += [
            body.replace("%r", "%r#").replace("#", str(i)),
            f"%n{i} = arith.constant {i} : i32",
            f"%is{i} = arith.cmpi eq, %which, %n{i} : i32",
            f"%chosen{i} = arith.select %is{i}, %r{i}, {chosen} : <T>",
        ]
        chosen = f"%chosen{i}"
    if lanes:
        lines.append(f"%lane = vector.extract {chosen}[2] : {scalar} from <T>")
        chosen = "%lane"
    text = "\n".join(lines)
    for mark, element in {"<T>": scalar, "<B>": "i1", "<I>": "i32"}.items():
        text = text.replace(mark, wrap(element))
    tensor = f"tensor<?x{scalar}>"
    outline = f"""
    func.func @f(%xs: {tensor}, %ys: {tensor}, %ws: tensor<?xi32>) -> {tensor} {{
      %zero = arith.constant 0 : index
      %size = tensor.dim %xs, %zero : {tensor}
      %empty = tensor.empty(%size) : {tensor}
      %all = linalg.generic {{
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * 4)}],
          iterator_types = ["parallel"]}}
          ins(%xs, %ys, %ws : {tensor}, {tensor}, tensor<?xi32>) outs(%empty : {tensor}) {{
      ^bb0(%x: {scalar}, %y: {scalar}, %which: i32, %old: {scalar}):
        %r = builtin.unrealized_conversion_cast %x, %y, %which : {scalar}, {scalar}, i32 to {scalar}
        linalg.yield %r : {scalar}
      }} -> {tensor}
      return %all : {tensor}
    }}"""

    # Only a body of scalars becomes a kernel, so the real one goes in afterwards.
    def fill(match):
        result, *operands = match.groups()
        names = dict(zip(["%x", "%y", "%which", chosen], [*operands, result], strict=True))
        return re.sub(r"%\w+", lambda name: names.get(name[0], name[0]), text)

    passes = [f"--llm-detect-target=device={device}", "--llm-form-kernels", "--convert-llm-to-gpu"]
    scheduled = tool("llm-opt", *passes, stdin=outline).stdout
    return re.sub(
        r"(%\w+) = builtin.unrealized_conversion_cast (%\w+), (%\w+), (%\w+).*", fill, scheduled
    )


def evaluate(bundle, bodies, a, b, lanes):
    """The results of each body."""
    assert_plain_opencl(bundle)
    (source,) = (file.read_text() for file in bundle.folder.glob("kernels/*.cl"))
    assert ("int4" in source) == lanes
    which = np.arange(len(bodies), dtype=np.int32).repeat(len(a))
    results = bundle.call("f", np.tile(a, len(bodies)), np.tile(b, len(bodies)), which)
    return results.reshape(len(bodies), -1)


def constant(name, value, lanes):
    return f"%{name} = arith.constant {f'dense<{value}>' if lanes else value} : <T>\n"


def integer_cases(bits):
    """Bodies and their oracles, on unsigned numbers. `%d` is a safe divisor, `%s` a safe shift."""

    def signed(x):
        return x - (x >> (bits - 1) << bits)

    def divisor(b):
        return 1 if b in (0, 2**bits - 1) else b

    def quotient(a, b):
        a, b = signed(a), signed(divisor(b))
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    def count(op):
        return f"%r = math.{op} %a : <T>"

    def binary(op, rhs="%b"):
        return f"%r = arith.{op} %a, {rhs} : <T>"

    def truth(line):
        return f"{line}\n%r = arith.select %c#, %one, %nought : <B>, <T>"

    cases = {
        binary("addi"): operator.add,
        binary("subi"): operator.sub,
        binary("muli"): operator.mul,
        binary("andi"): operator.and_,
        binary("ori"): operator.or_,
        binary("xori"): operator.xor,
        binary("minui"): min,
        binary("maxui"): max,
        binary("minsi"): lambda a, b: min(a, b, key=signed),
        binary("maxsi"): lambda a, b: max(a, b, key=signed),
        binary("shli", "%s"): lambda a, b: a << b % bits,
        binary("shrui", "%s"): lambda a, b: a >> b % bits,
        binary("shrsi", "%s"): lambda a, b: signed(a) >> b % bits,
        binary("divui", "%d"): lambda a, b: a // divisor(b),
        binary("remui", "%d"): lambda a, b: a % divisor(b),
        count("absi"): lambda a, _: abs(signed(a)),
        count("ctpop"): lambda a, _: a.bit_count(),
        count("ctlz"): lambda a, _: bits - a.bit_length(),
        count("cttz"): lambda a, _: (a & -a).bit_length() - 1 if a else bits,
        "%l#, %r = arith.mului_extended %a, %b : <T>": lambda a, b: a * b >> bits,
        "%l#, %r = arith.mulsi_extended %a, %b : <T>": lambda a, b: signed(a) * signed(b) >> bits,
        truth("%l#, %c# = arith.addui_extended %a, %b : <T>, <B>"): lambda a, b: (a + b) >> bits,
    }
    if bits > 1:
        cases[binary("divsi", "%d")] = quotient
        cases[binary("remsi", "%d")] = lambda a, b: signed(a) - quotient(a, b) * signed(divisor(b))
        cases["%t# = arith.trunci %a : <T> to <B>\n%r = arith.extsi %t# : <B> to <T>"] = (
            lambda a, _: -(a & 1)
        )
    for name, holds in RELATIONS.items():
        signs = {"": int} if name in ("eq", "ne") else {"u": int, "s": signed}
        for prefix, read in signs.items():
            cases[truth(f"%c# = arith.cmpi {prefix}{name}, %a, %b : <T>")] = (
                lambda a, b, holds=holds, read=read: holds(read(a), read(b))
            )
    return cases


@pytest.mark.parametrize("lanes", [False, True])
@pytest.mark.parametrize("bits", [1, 8, 16, 32, 64])
def test_integers(bits, lanes, compile_mlir, rng):
    prologue = "".join(
        constant(name, value, lanes)
        for name, value in {"nought": 0, "one": 1, "ones": -1, "last": bits - 1}.items()
    )
    prologue += """
        %s = arith.andi %b, %last : <T>
        %none = arith.cmpi eq, %b, %nought : <T>
        %full = arith.cmpi eq, %b, %ones : <T>
        %unsafe = arith.ori %none, %full : <B>
        %d = arith.select %unsafe, %one, %b : <B>, <T>"""
    cases = integer_cases(bits)
    device = "opencl:+i64" if bits == 64 else "opencl"
    bundle = compile_mlir(program(f"i{bits}", lanes, cases, prologue, device), device=device)
    assert bundle.manifest["device"]["needs"]["features"] == (["i64"] if bits == 64 else [])

    edges = [0, 1, 2, -1, -2, 2 ** (bits - 1), 2 ** (bits - 1) - 1]
    numbers = {x % 2**bits for x in edges + rng.integers(0, 2**64, 20, np.uint64).tolist()}
    pairs = list(itertools.product(sorted(numbers), repeat=2))
    unsigned, stored = (f"u{bits // 8}", f"i{bits // 8}") if bits > 1 else ("u1", "?")
    a, b = np.array(pairs, unsigned).view(stored).T
    results = evaluate(bundle, cases, a, b, lanes).view(unsigned)
    for (body, oracle), actual in zip(cases.items(), results, strict=True):
        assert actual.tolist() == [oracle(*pair) % 2**bits for pair in pairs], body


def extremum(choose, negative_zero):
    def oracle(a, b):
        zero = np.where(negative_zero(np.signbit(a), np.signbit(b)), -0.0, 0.0)
        return np.where((a == 0) & (b == 0), zero, choose(a, b))

    return oracle


def float_cases():
    """Bodies and their oracles, which are exact."""

    def truth(line):
        return f"{line}\n%r = arith.uitofp %c# : <B> to <T>"

    def unordered(a, b):
        return np.isnan(a) | np.isnan(b)

    binary = {
        "arith.addf": np.add,
        "arith.subf": np.subtract,
        "arith.mulf": np.multiply,
        "arith.remf": np.fmod,
        "arith.maximumf": extremum(np.maximum, operator.and_),
        "arith.minimumf": extremum(np.minimum, operator.or_),
        "math.copysign": np.copysign,
    }
    unary = {
        "arith.negf": np.negative,
        "math.absf": np.abs,
        "math.ceil": np.ceil,
        "math.floor": np.floor,
        "math.roundeven": np.rint,
    }
    cases = {f"%r = {op} %a, %b : <T>": oracle for op, oracle in binary.items()}
    cases |= {f"%r = {op} %a : <T>": lambda a, _, f=f: f(a) for op, f in unary.items()}
    # Either zero is right for these two.
    for op, f in {"maxnumf": np.fmax, "minnumf": np.fmin}.items():
        body = f"%m# = arith.{op} %a, %b : <T>\n%r = arith.addf %m#, %nought : <T>"
        cases[body] = lambda a, b, f=f: f(a, b) + 0
    for op, dtype in {"sitofp": np.int32, "uitofp": np.uint32}.items():
        body = f"%i# = arith.bitcast %a : <T> to <I>\n%r = arith.{op} %i# : <I> to <T>"
        cases[body] = lambda a, _, dtype=dtype: a.view(dtype)
    cases["%p# = arith.mulf %a, %a : <T>\n%r = arith.addf %p#, %b : <T>"] = lambda a, b: a * a + b
    cases[truth("%c# = math.isnan %a : <T>")] = lambda a, _: np.isnan(a)
    predicates = {"uno": unordered, "ord": lambda a, b: ~unordered(a, b)}
    for name, holds in RELATIONS.items():
        predicates[f"o{name}"] = lambda a, b, holds=holds: holds(a, b) & ~unordered(a, b)
        predicates[f"u{name}"] = lambda a, b, holds=holds: holds(a, b) | unordered(a, b)
    for name, oracle in predicates.items():
        cases[truth(f"%c# = arith.cmpf {name}, %a, %b : <T>")] = oracle
    return cases


@pytest.mark.parametrize("lanes", [False, True])
def test_floats(lanes, compile_mlir, rng):
    cases = float_cases()
    source = program("f32", lanes, cases, constant("nought", 0.0, lanes))
    numbers = EDGES + rng.standard_normal(15).tolist()
    a, b = np.float32(list(itertools.product(numbers, repeat=2))).T.copy()
    results = evaluate(compile_mlir(source, device="opencl"), cases, a, b, lanes)
    for (body, oracle), actual in zip(cases.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = oracle(a, b).astype(np.float32)
        np.testing.assert_array_equal(actual, expected, body)
        assert np.array_equal(*np.signbit([actual, expected])[:, ~np.isnan(expected)]), body


def test_constants_keep_every_bit(compile_mlir, rng):
    patterns = [0x80000000, 0x1, 0x7F7FFFFF, 0xFF800000, 0x7FC12345, 0x00800000]
    patterns += rng.integers(0, 2**32, 40).tolist()
    bodies = [f"%r = arith.constant 0x{pattern:08X} : <T>" for pattern in patterns]
    bundle = compile_mlir(program("f32", False, bodies), device="opencl")
    results = evaluate(bundle, bodies, np.float32([0]), np.float32([0]), False)
    assert results.view(np.uint32).ravel().tolist() == patterns
