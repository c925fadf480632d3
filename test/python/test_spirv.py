"""Device code: what bundles hold for Vulkan and Metal, and what it computes on lavapipe."""

import re
import zlib

import numpy as np
import pytest

import checkpoints
import harness
from harness import run, tool
from oracles import relative_l2
from test_inline_math import mapping

BASELINE = "vulkan:baseline"
STORAGE_ONLY = "vulkan:-f16:-i8:-i16"
SPIRV_TOOLS = harness.CACHE / "spirv-tools" / "bin"
BODIES = {
    "sin": "%r = math.sin %a : f32",
    "cos": "%r = math.cos %a : f32",
    "exp": "%r = math.exp %a : f32",
    "fast_exp": "%r = math.exp %a fastmath<afn> : f32",
    "tanh": "%r = math.tanh %a : f32",
    "erf": "%r = math.erf %a : f32",
    "unfused": "%p = arith.mulf %a, %a : f32\n%r = arith.subf %p, %a : f32",
}
# Doubles %a, %b times.
LOOP = """
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %r = scf.for %i = %zero to %b step %one iter_args(%x = %a) -> i32 : i32 {
      %twice = arith.addi %x, %x : i32
      scf.yield %twice : i32
    }"""


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    source = [mapping(name, body) for name, body in BODIES.items()]
    source.append(mapping("loop", LOOP, "i32", "i32", arity=2))
    source.append(mapping("remainder", "%r = arith.remsi %a, %b : i32", "i32", "i32", arity=2))
    folder = tmp_path_factory.mktemp("functions") / "b"
    bundle = harness.compile_mlir("".join(source), folder, device=BASELINE)
    assert len(alternatives(bundle)) == len(source)
    return bundle


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return checkpoints.save(checkpoints.llama(), tmp_path_factory.mktemp("llama"))


def alternatives(bundle):
    return [one for program in bundle.manifest["device"]["programs"] for one in program]


def capabilities(bundle, alternative):
    """What the module declares. It must be valid."""
    file = bundle.folder / alternative["file"]
    assert zlib.crc32(file.read_bytes()) == alternative["crc32"]
    run([SPIRV_TOOLS / "spirv-val", "--target-env", "vulkan1.1", file])
    return set(re.findall(r"OpCapability (\w+)", run([SPIRV_TOOLS / "spirv-dis", file]).stdout))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_of_every_size(name, functions, rng):
    anything = rng.integers(0, 2**32, 20000, dtype=np.uint32).view(np.float32)
    x = np.concatenate([anything, np.arange(0, 2**18, 7), [np.inf, -np.inf]], dtype=np.float32)
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(x.astype(float))
    np.testing.assert_allclose(functions.call(name, x), expected, rtol=3e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("exp", 0, np.inf), ("fast_exp", 0, np.inf), ("tanh", -1, 1), ("erf", -1, 1)],
)
def test_limits(name, low, high, functions):
    x = np.float32([-np.inf, -1e30, -200, 200, 1e30, np.inf, np.nan])
    np.testing.assert_allclose(
        functions.call(name, x), [low] * 3 + [high] * 3 + [np.nan], rtol=3e-7, atol=0
    )


def test_products_are_rounded(functions, rng):
    x = rng.uniform(0.9, 1.1, 1000).astype(np.float32)
    np.testing.assert_array_equal(functions.call("unfused", x), x * x - x)


def test_loop_that_never_runs(functions):
    start, times = np.int32([3, 5, 7, 9]), np.int32([0, 1, -2, 4])
    np.testing.assert_array_equal(functions.call("loop", start, times), [3, 10, 7, 144])


def test_signed_remainder(functions, rng):
    a = rng.integers(-(2**31), 2**31, 1000, dtype=np.int32)
    b = (rng.integers(2, 1000, 1000) * rng.choice([-1, 1], 1000)).astype(np.int32)
    np.testing.assert_array_equal(functions.call("remainder", a, b), np.fmod(a, b))


def test_baseline_declares_nothing(checkpoint, compile_model):
    bundle = compile_model(checkpoint, "q4f16_1", device=BASELINE)
    needs = bundle.manifest["device"]["needs"]
    assert needs["features"] == []
    assert needs["buffers"] <= 4
    assert needs["threads"] <= 128
    assert needs["shared_bytes"] <= 16384
    assert needs["constant_bytes"] <= 128
    assert all(capabilities(bundle, one) == {"Shader"} for one in alternatives(bundle))


def test_matrices_are_optional(checkpoint, compile_model):
    bundle = compile_model(checkpoint, "q4f16_1", device="vulkan")
    assert any(one["matrix"] for one in alternatives(bundle))
    for one in alternatives(bundle):
        assert ("CooperativeMatrixKHR" in capabilities(bundle, one)) == (one["matrix"] != 0)
    assert "matrices" not in bundle.manifest["device"]["needs"]["features"]


def test_metal(checkpoint, compile_model):
    bundle = compile_model(checkpoint, "q3f16_0", device="metal")
    assert bundle.manifest["device"]["kind"] == "vulkan"
    sizes = {"float": 4, "uint": 4, "int": 4, "half": 2}
    for one in alternatives(bundle):
        metal = one["metal"]
        source = (bundle.folder / metal["file"]).read_text()
        (signature,) = re.findall(rf"^kernel void {metal['function']}\((.*)\)$", source, re.M)
        slots = [int(slot) for slot in re.findall(r"\[\[buffer\((\d+)\)\]\]", signature)]
        bindings = {buffer["binding"] for buffer in one["buffers"]}
        assert len(set(slots)) == len(slots)
        assert max(slots) < 31
        assert set(slots) - {metal["constants_buffer"]} <= bindings
        assert re.search(rf"\bconstants \[\[buffer\({metal['constants_buffer']}\)", signature)
        arrays = re.findall(r"threadgroup (\w+) \w+\[(\d+)\];", source)
        shared = sum(sizes[kind] * int(count) for kind, count in arrays)
        assert shared == one["shared_bytes"] <= 32768
        assert one["threads"] <= 512
        assert not one["matrix"]

    tokens = checkpoints.random_tokens(40)
    expected = checkpoints.logits(checkpoint, tokens, "q3f16_0")
    assert relative_l2(bundle.logits(tokens, decode_from=35), expected) < 2e-3


def test_emit_msl(tmp_path):
    flags = ["--llm-detect-target=device=metal", "--llm-lower-to-spirv"]
    source = mapping("f", BODIES["tanh"]) + mapping("g", BODIES["exp"])
    lowered = tool("llm-opt", *flags, stdin=source).stdout
    printed = tool("llm-translate", "--emit-msl", stdin=lowered).stdout
    tool("llm-translate", "--emit-msl", "-o", tmp_path / "metal", stdin=lowered)
    files = [file.read_text() for file in (tmp_path / "metal").glob("*.metal")]
    assert len(files) == printed.count("kernel void main0(") == 2
    assert all(text in printed for text in files)


def test_replacing_kernels(tmp_path):
    """The old bundle's programs go, and what a user put beside them stays."""
    folder = tmp_path / "b"
    two = mapping("f", BODIES["tanh"]) + mapping("g", BODIES["exp"])
    harness.compile_mlir(two, folder, device="metal")
    (folder / "kernels" / "notes.txt").write_text("mine")
    for device in [BASELINE, "cpu"]:
        bundle = harness.compile_mlir(mapping("f", BODIES["tanh"]), folder, device=device)
        files = {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}
        assert files == {*bundle.manifest["files"], "kernels/notes.txt"}
    assert (folder / "kernels" / "notes.txt").read_text() == "mine"


def integer_ops(bits):
    """For each op on %a and %b, its oracle on Python's integers. %b is from 1 to `bits` - 1."""
    mask = 2**bits - 1
    return {
        "arith.divsi %a, %b": lambda a, b: abs(a) // b * (1 if a > 0 else -1),
        "arith.divui %a, %b": lambda a, b: (a & mask) // b,
        "arith.remui %a, %b": lambda a, b: (a & mask) % b,
        "arith.ceildivsi %a, %b": lambda a, b: -(-a // b),
        "arith.floordivsi %a, %b": lambda a, b: a // b,
        "arith.shrsi %a, %b": lambda a, b: a >> b,
        "arith.shrui %a, %b": lambda a, b: (a & mask) >> b,
        "arith.maxui %a, %b": lambda a, b: max(a & mask, b),
        "arith.minsi %a, %b": min,
        "arith.constant -7": lambda *_: -7,
        "math.absi %a": lambda a, _: abs(a),
        "math.ctpop %a": lambda a, _: (a & mask).bit_count(),
        "math.ctlz %a": lambda a, _: bits - (a & mask).bit_length(),
        "math.cttz %a": lambda a, _: (a & -a).bit_length() - 1 if a else bits,
    }


def call_on_device(bundle, *inputs):
    assert alternatives(bundle)
    return bundle.call("f", *inputs)


def columns(bodies, source, result):
    """A function @f of two vectors, with one result for each of `bodies`."""
    kind, out = f"tensor<?x{source}>", f"tensor<?x{result}>"
    outs = ", ".join([out] * len(bodies))
    names = ", ".join(f"%r{i}" for i in range(len(bodies)))
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (2 + len(bodies)))
    unused = ", ".join(f"%o{i}: {result}" for i in range(len(bodies)))
    lines = "\n".join(f"%r{i} = {body}" for i, body in enumerate(bodies))
    return f"""
    func.func @f(%x: {kind}, %y: {kind}) -> ({outs}) {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : {kind}
      %e = tensor.empty(%n) : {out}
      %all:{len(bodies)} = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel"]}}
          ins(%x, %y : {kind}, {kind}) outs({", ".join(["%e"] * len(bodies))} : {outs}) {{
      ^bb0(%a: {source}, %b: {source}, {unused}):
        {lines}
        linalg.yield {names} : {", ".join([result] * len(bodies))}
      }} -> ({outs})
      return {", ".join(f"%all#{i}" for i in range(len(bodies)))} : {outs}
    }}"""


@pytest.mark.parametrize(
    ("bits", "device"),
    [(8, "vulkan"), (8, STORAGE_ONLY), (16, "vulkan"), (32, "vulkan"), (64, "vulkan")],
)
def test_integers(bits, device, compile_mlir, rng):
    dtype, ops = np.dtype(f"int{bits}"), integer_ops(bits)
    limits = np.iinfo(dtype)
    a = rng.integers(limits.min + 1, limits.max, 301, dtype) >> rng.integers(0, bits, 301, dtype)
    b = rng.integers(1, bits, 301, dtype)
    source = columns([f"{op} : i{bits}" for op in ops], f"i{bits}", f"i{bits}")
    results = call_on_device(compile_mlir(source, device=device), a, b)
    for (op, oracle), result in zip(ops.items(), results, strict=True):
        expected = [oracle(int(x), int(y)) % 2**bits for x, y in zip(a, b, strict=True)]
        np.testing.assert_array_equal(result.view(f"uint{bits}"), np.uint64(expected), op)


@pytest.mark.parametrize("device", ["vulkan", STORAGE_ONLY, BASELINE])
def test_booleans(device, compile_mlir):
    a, b = np.array([[0, 0, 1, 1, 1], [0, 1, 0, 1, 0]], dtype=bool)
    expected = {
        "arith.addi %a, %b : i1": a ^ b,
        "arith.muli %a, %b : i1": a & b,
        "arith.maxui %a, %b : i1": a | b,
        "arith.maxsi %a, %b : i1": a & b,
        "arith.cmpi slt, %a, %b : i1": a > b,
        "arith.cmpi ult, %a, %b : i1": a < b,
        "arith.constant true": np.ones(5, dtype=bool),
    }
    bundle = compile_mlir(columns(list(expected), "i1", "i1"), device=device)
    results = call_on_device(bundle, a, b)
    np.testing.assert_array_equal(results, list(expected.values()))
