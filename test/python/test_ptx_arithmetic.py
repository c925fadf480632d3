"""The PTX interpreter's scalar instructions, against Python's integers, NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import ptx

COUNT = 4096
REGISTERS = {2: "%h", 4: "%r", 8: "%d"}


def check(folder, cases, *inputs):
    """`cases` maps code that computes `{d}` from `{0}`, `{1}`, ... to its expected results."""
    table = np.zeros((len(inputs) + len(cases), COUNT), np.uint64)
    body = ["mad.wide.u32 %a1, %i, 8, %a0;"]
    names = []
    for row, values in enumerate(inputs):
        table[row] = values.view(f"u{values.itemsize}")
        names.append(f"{REGISTERS[values.itemsize]}{row}")
        body.append(f"ld.global.b{8 * values.itemsize} {names[-1]}, [%a1+{8 * COUNT * row}];")
    for row, (code, expected) in enumerate(cases.items(), len(inputs)):
        result = f"{REGISTERS[expected.itemsize]}3"
        body.append(code.format(*names, d=result) + ";")
        body.append(f"st.global.b{8 * expected.itemsize} [%a1+{8 * COUNT * row}], {result};")
    [table] = ptx.run(folder, "\n".join(body), table, blocks=COUNT // 128, threads=128)
    for words, (code, expected) in zip(table[len(inputs) :], cases.items(), strict=True):
        actual = words.astype(f"u{expected.itemsize}").view(expected.dtype)
        # NumPy does not know the NaNs of ml_dtypes.
        common = expected.dtype if expected.dtype.kind in "iu" else np.float64
        np.testing.assert_array_equal(actual.astype(common), expected.astype(common), code)


def draw(rng, dtype):
    """Any bits, with many small numbers among them."""
    words = rng.integers(0, 2**64, COUNT, np.uint64) >> rng.choice([0, 0, 48, 60], COUNT).astype(
        "u8"
    )
    return words.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


@pytest.mark.parametrize("name", ["s16", "u16", "s32", "u32", "s64", "u64"])
def test_integers(tmp_path, rng, name):
    bits = int(name[1:])
    dtype = np.dtype(f"{name[0].replace('s', 'i')}{bits // 8}")
    left, right = draw(rng, dtype), draw(rng, dtype) | 1
    counts = rng.integers(0, 70, COUNT, np.uint32)
    a, b, n = (values.astype(object) for values in (left, right, counts))
    quotient = abs(a) // abs(b) * np.where((a < 0) != (b < 0), -1, 1)

    def wrap(values, width=bits):
        return (values % 2**width).astype(f"u{width // 8}")

    cases = {
        "add.T {d}, {0}, {1}": wrap(a + b),
        "sub.T {d}, {0}, 7": wrap(a - 7),
        "mad.lo.T {d}, {0}, {1}, -3": wrap(a * b - 3),
        "mul.hi.T {d}, {0}, {1}": wrap(a * b >> bits),
        "div.T {d}, {0}, {1}": wrap(quotient),
        "rem.T {d}, {0}, {1}": wrap(a - quotient * b),
        "min.T {d}, {0}, {1}": wrap(np.minimum(a, b)),
        "shr.T {d}, {0}, {2}": wrap(a >> n),
        f"shl.b{bits} {{d}}, {{0}}, {{2}}": wrap(a << n),
        "setp.ge.T %p0, {0}, {1}; selp.T {d}, {0}, 5, %p0": wrap(np.where(a >= b, a, 5)),
        "cvt.s64.T {d}, {0}": wrap(a, 64),
        "cvt.s8.T {d}, {0}": wrap((a + 128) % 256 - 128, 32),
        "cvt.sat.u8.T {d}, {0}": wrap(np.clip(a, 0, 255), 32),
        "cvt.rn.f32.T {d}, {0}": left.astype(np.float32),
    }
    if bits < 64:
        cases["mul.wide.T {d}, {0}, {1}"] = wrap(a * b, 2 * bits)
    if bits > 16:
        field = (a >> n) % 32
        cases["bfe.T {d}, {0}, {2}, 5"] = wrap(field if name[0] == "u" else (field ^ 16) - 16)
    cases = {code.replace("T", name): expected for code, expected in cases.items()}
    check(tmp_path, cases, left, right, counts)


def test_bits(tmp_path, rng):
    a, b, c = (draw(rng, np.uint32) for _ in range(3))
    both = b.astype(np.uint64) << 32 | a
    octets = both.view(np.uint8).reshape(-1, 8)
    signs = (octets[:, 1] >> 7) * np.uint8(255)
    permuted = np.stack([octets[:, 6], signs, octets[:, 0], octets[:, 7]], axis=1)
    least = np.minimum(a.view(np.int16), b.view(np.int16))
    products = a.view(np.int8).astype(np.int32) * b.view(np.uint8)
    cases = {
        "lop3.b32 {d}, {0}, {1}, {2}, 0xea": a & b | c,
        "prmt.b32 {d}, {0}, {1}, 0x7096U": permuted.view(np.uint32).ravel(),
        "shf.l.wrap.b32 {d}, {0}, {1}, {2}": (both << c % 32 >> 32).astype(np.uint32),
        "shf.r.clamp.b32 {d}, {0}, {1}, {2}": (both >> np.minimum(c, 32)).astype(np.uint32),
        "bfi.b32 {d}, {0}, {1}, 8, 4": b & 0xFFFFF0FF | (a & 15) << 8,
        "add.s16x2 {d}, {0}, {1}": (a.view(np.uint16) + b.view(np.uint16)).view(np.uint32),
        "min.s16x2 {d}, {0}, {1}": least.view(np.uint32),
        "min.relu.s16x2 {d}, {0}, {1}": least.clip(0).view(np.uint32),
        "max.relu.s32 {d}, {0}, {1}": np.maximum(a.view(np.int32), b.view(np.int32)).clip(0),
        "and.b32 {d}, {0}, 1; both: .branchtargets even, odd; brx.idx {d}, both;"
        "even: mov.b32 {d}, {1}; odd: not.b32 {d}, {d}": ~np.where(a & 1, 1, b),
        "popc.b32 {d}, {0}": np.bitwise_count(a).astype(np.uint32),
        "dp4a.s32.u32 {d}, {0}, {1}, 0": products.reshape(-1, 4).sum(1, np.int32),
        "mov.b64 {d}, {{{0}, {1}}}": both,
        "{{ .reg .b16 low; mov.b32 {{low, {d}}}, {0}; }} xor.b16 {d}, {d}, 1": (
            (a >> 16).astype(np.uint16) ^ 1
        ),
    }
    check(tmp_path, cases, a, b, c)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("f32", np.float32), ("f64", np.float64)],
)
@np.errstate(all="ignore")
def test_floats(tmp_path, rng, name, dtype):
    a, b = draw(rng, dtype), (rng.normal(size=COUNT) * 100).astype(dtype)
    x, y = a.astype(np.float64) + 0, b.astype(np.float64)
    cases = {
        "add.rn.T {d}, {0}, {1}": a + b,
        "mul.T {d}, {0}, {1}": a * b,
        "max.T {d}, {0}, {1}": np.fmax(x, y).astype(dtype),
        "neg.T {d}, {0}": -a,
        "setp.ltu.T %p0, {0}, {1}; selp.u32 {d}, 1, 0, %p0": (~(x >= y)).astype(np.uint32),
        "cvt.rmi.s32.T {d}, {1}": np.floor(y).astype(np.int32),
        "cvt.rni.T.T {d}, {0}": np.rint(x).astype(dtype),
    }
    if name in ("f32", "f64"):
        cases["div.rn.T {d}, {0}, {1}"] = a / b
        cases["sqrt.rn.T {d}, {0}"] = np.sqrt(a)
        cases["cvt.rn.f16.T {d}, {1}"] = b.astype(np.float16)
    if name in ("f16", "f32"):
        # Only a fused operation gives the error of a product.
        code = "mul.rn.T {d}, {1}, {1}; neg.T {d}, {d}; fma.rn.T {d}, {1}, {1}, {d}"
        cases[code] = (y * y - (b * b).astype(np.float64)).astype(dtype)
    check(tmp_path, {code.replace("T", name): value for code, value in cases.items()}, a, b)


@np.errstate(all="ignore")
def test_narrowing(tmp_path, rng):
    # Few bits make many ties.
    a = np.ldexp(rng.integers(-4096, 4096, COUNT), rng.integers(-36, 8, COUNT)).astype(np.float32)
    b = np.ldexp(rng.integers(-64, 64, COUNT), rng.integers(-20, 12, COUNT)).astype(np.float32)
    half = a.astype(np.float16)
    down = np.where(half > a, np.nextafter(half, np.float16(-np.inf)), half)
    up = np.where(half < a, np.nextafter(half, np.float16(np.inf)), half)

    def pack(upper, lower):
        return np.stack([lower, upper], axis=1).view(f"u{2 * upper.itemsize}").ravel()

    cases = {
        "cvt.rm.f16.f32 {d}, {0}": down,
        "cvt.rp.f16.f32 {d}, {0}": up,
        "cvt.rz.f16.f32 {d}, {0}": np.where(a < 0, up, down),
        "cvt.rn.bf16.f32 {d}, {0}": a.astype(ml_dtypes.bfloat16),
        "cvt.rn.f16x2.f32 {d}, {0}, {1}": pack(half, b.astype(np.float16)),
        "cvt.rn.f16x2.f32 {d}, {0}, {1}; add.f16x2 {d}, {d}, {d}": (
            pack(half * 2, b.astype(np.float16) * 2)
        ),
    }
    for name, dtype in (("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)):
        largest = float(ml_dtypes.finfo(dtype).max)
        codes = [values.clip(-largest, largest).astype(dtype) for values in (a, b)]
        narrow = f"cvt.rn.satfinite.{name}x2.f32 %h3, {{0}}, {{1}}"
        cases[narrow] = pack(*codes)
        cases[f"{narrow}; cvt.rn.f16x2.{name}x2 {{d}}, %h3"] = pack(
            *(values.astype(np.float16) for values in codes)
        )
    check(tmp_path, cases, a, b)
