"""What runs on CUDA, on a GPU or on the driver's test double: a sample of the op tests, larger
cases for the tensor cores' tiles, and small models."""

import dataclasses
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import harness
import oracles
import test_fusion as fusion
import test_ops_attention as attention
import test_ops_cache as cache
import test_ops_fp8 as fp8
import test_ops_layers as layers
import test_ops_quantized as quantized
import test_ops_recurrence as recurrence
import test_ops_schemes as schemes
import test_ops_shapes as shapes
from expected import F32_SUMS, Expected, Rows, Trial, close
from op_suite import LIST, Cache, function, normal, product_attributes, tensor

TOKENS = (1, 2, 16, 17, 100, 300)
E4M3, E5M2 = oracles.FP8_SCHEMES
SEARCHED = [
    *((4, group) for group in (32, 128, 192, 224, 256)),
    *((5, group) for group in (64, 160, 256)),
    *((3, group) for group in (96, 256)),
]


@dataclass
class Casts:
    """Every code of an 8-bit float, and the numbers on and around each tie between two."""

    dtype: str

    @property
    def source(self):
        codes, floats, halves = (tensor("?", name) for name in (self.dtype, "f32", "f16"))
        body = f"""
            %wide = arith.extf %codes : {codes} to {floats}
            %half = arith.extf %codes : {codes} to {halves}
            %narrow = arith.truncf %x : {floats} to {codes}"""
        results = {"wide": floats, "half": halves, "narrow": codes}
        return function({"codes": codes, "x": floats}, body, results)

    def trials(self, rng):
        dtype = harness.DTYPES[self.dtype]
        codes = np.arange(256, dtype=np.uint8).view(dtype)
        steps = np.unique(np.abs(codes.astype(np.float32)))
        steps = steps[steps <= float(ml_dtypes.finfo(dtype).max)]
        steps = np.append(steps, 2 * steps[-1] - steps[-2])
        ties = (steps[:-1] + steps[1:]) / 2
        near = [np.nextafter(ties, np.float32(goal)) for goal in (0, np.inf)]
        others = np.array([1e-40, 1e30, np.inf, np.nan, *10 ** rng.uniform(-6, 6, 99)], np.float32)
        x = np.concatenate([steps, ties, *near, others])
        x = np.concatenate([x, -x])
        # Some of the codes are signalling NaNs.
        with np.errstate(invalid="ignore"):
            numbers = codes.astype(np.float64)
        outputs = [Expected(numbers, name) for name in ("f32", "f16")]
        yield Trial([codes, x], [*outputs, Expected(x.astype(dtype), self.dtype)])


class HugeLogits:
    """10 GB of results stay on the device, and some rows come back."""

    tokens, rows = 16384, 152064
    matrix, logits = f"!llm.quantized<{rows}x32, q4_0>", tensor("?", rows, "f32")
    source = function(
        {"x": "tensor<?x32xf32>", "w": tensor(rows, 32, "f32"), "ids": LIST},
        f"""
        %q = llm.quantize %w : {tensor(rows, 32, "f32")} -> {matrix}
        %all = llm.quantized_matmul %x, %q : tensor<?x32xf32>, {matrix} -> {logits}
        %y = llm.embedding %all, %ids : {logits}, {LIST} -> {logits}""",
        {"y": logits},
    )

    def trials(self, rng):
        # Rows repeat, with periods that divide no size.
        x = np.resize(normal(rng, (101, 32)), (self.tokens, 32))
        weight = np.resize(normal(rng, (61, 32)), (self.rows, 32))
        ids = np.array([0, 3531, 7062, 14123, self.tokens - 1], np.int32)
        expected = x[ids].astype(np.float64) @ oracles.round_trip(weight, "q4_0").T
        yield Trial([x, weight, ids], [close(expected)])


class Ranges(quantized.Matmul):
    """Tokens far beyond the range of f16, on either side."""

    def trials(self, rng):
        weight = normal(rng, (self.rows, self.columns))
        for sizes in [1e30], [1e-30], [1e5, 0, 1e-9], [1e20, 1e-20] * 30:
            x = normal(rng, (len(sizes), self.columns)) * np.array(sizes, np.float32)[:, None]
            yield self.trial(x, weight)


class Float8Products(quantized.Matmul):
    """Inputs that are e4m3 times a power of two lose nothing, and sums keep 13 bits."""

    @property
    def source(self):
        return super().source.replace("product_type = f16", "product_type = f8E4M3FN")

    def trials(self, rng):
        weight = self.random_rows(rng, self.rows)
        for tokens in self.tokens:
            x = self.random_rows(rng, tokens).astype(ml_dtypes.float8_e4m3fn)
            powers = np.float32(2) ** rng.integers(-20, 20, (tokens, 1)).astype(np.float32)
            yield self.trial(x.astype(np.float32) * powers, weight)


@dataclass
class Layer:
    """Matmuls with a user's own ops before and after them."""

    name: str
    products: str = "f32"
    prelude = fusion.PRELUDE

    @property
    def source(self):
        attributes = "".join(product_attributes(self.products))
        return fusion.layer(self.name).replace(": !x, !q", f"{{{attributes}}} : !x, !q")

    def trials(self, rng):
        for tokens in (1, 7, 70):
            inputs, expected = fusion.draw(self.name, tokens, rng)
            yield Trial(inputs, list(map(close, expected)))


@dataclass
class Siblings:
    """Matmuls of one norm by matrices of several schemes. The last two have a common consumer."""

    schemes: tuple
    columns: int
    activations: str = "f32"
    products: str = "f32"
    rows = 20

    @property
    def source(self):
        x, y = tensor("?", self.columns, "f32"), tensor("?", self.rows, "f32")
        gain, weight = tensor(self.columns, "f32"), tensor(self.rows, self.columns, "f32")
        arguments = {"x": x, "gain": gain}
        body = f"%n = llm.rms_norm %x, %gain {{epsilon = 1.0e-5 : f32}} : {x}, {gain}"
        for i, scheme in enumerate(self.schemes):
            matrix = quantized.matrix_type(self.rows, self.columns, scheme)
            arguments[f"w{i}"] = weight
            body = f"""%q{i} = llm.quantize %w{i} : {weight} -> {matrix}
                {body}
                %y{i} = llm.quantized_matmul %n, %q{i} activations = {self.activations}
                    {{{"".join(product_attributes(self.products))}}} : {x}, {matrix} -> {y}"""
        body += f"\n%sum = arith.addf %y2, %y3 : {y}"
        return function(arguments, body, dict.fromkeys(["y0", "y1", "sum"], y))

    def trials(self, rng):
        weights = list(normal(rng, (4, self.rows, self.columns)))
        values = list(map(quantized.round_trip, weights, self.schemes))
        gain = normal(rng, self.columns)
        for tokens in (1, 20, 50):
            x = normal(rng, (tokens, self.columns))
            sums, sizes = [], []
            for matrix, scheme in zip(values, self.schemes, strict=True):
                inputs = fusion.norm(x.astype(np.float64), gain)
                if self.activations == "int8":
                    inputs = quantized.round_activations(inputs, scheme)
                sums.append(inputs @ matrix.T)
                sizes.append(np.abs(inputs) @ np.abs(matrix).T)
            for terms in (sums, sizes):
                terms[2:] = [terms[2] + terms[3]]
            outputs = [close(one, "f32", size) for one, size in zip(sums, sizes, strict=True)]
            yield Trial([x, gain, *weights], outputs)


# Each of a product's operands is rounded by up to 2^-11. Attention has two products in a row.
F16_PRODUCTS = {
    quantized.Matmul: 2**-10,
    attention.Plain: 2**-9,
    attention.Paged: 2**-9,
    Layer: 2**-9,
    Siblings: 2**-10,
}


@dataclass
class GivenProducts:
    """A scheme with offsets or subgroups, as GGUF, GPTQ and AWQ have them."""

    given: schemes.Given
    products: str = "f32"

    @property
    def source(self):
        attribute = "".join(product_attributes(self.products))
        return self.given.source.replace("%x, %q :", f"%x, %q {{{attribute}}} :")

    def trials(self, rng):
        parts, weight, sizes = self.given.draw(rng)
        for tokens in (1, 13, 50):
            x, ids = normal(rng, (tokens, self.given.columns)), np.zeros(1, np.int32)
            products = [
                close(inputs.astype(np.float64) @ weight.T, "f32", np.abs(inputs) @ sizes.T)
                for inputs in (x, self.given.round(x))
            ]
            yield Trial([x, ids, *parts], [close(weight[ids]), *products])


F16_PRODUCTS[GivenProducts] = F16_PRODUCTS[quantized.Matmul]


def _sample(module, *names):
    return {name: module.SUITE.cases[name] for name in names}


def _paged(heads, kv_heads, size, **options):
    """Decode over many blocks of keys, ragged batches, and prefill after a prefix."""
    spans = (
        [(1100, 1101)],
        [(0, 1), (130, 131)],
        [(64, 80)],
        [(250, 260), (0, 0), (3, 10)],
        [(37, 100), (0, 37)],
        [(0, 300)],
    )
    return attention.Paged(heads, Cache(kv_heads, size, "f16", 32), spans=spans, **options)


def _shaped(heads, kv_heads, size, page_size, **options):
    """Split decode, and a tile of several sequences whose keys go round the ring of stages."""
    spans = ([(300, 301), (0, 1)], [(520, 535), (0, 3), (40, 42)])
    return attention.Paged(heads, Cache(kv_heads, size, "f16", page_size), spans=spans, **options)


def _matmul(scheme, rows, columns, tokens=TOKENS):
    return quantized.Matmul(scheme, "f32", rows, columns, tokens=tokens)


OPS = {
    **_sample(attention, "plain0", "plain3", "paged4", "paged6", "paged7", "paged8"),
    **_sample(cache, "copy", "create", "access3", "access4"),
    **_sample(layers, "norm0", "norm3", "norm4", "rope7", "rope11"),
    **_sample(fp8, "assemble0", "assemble3"),
    **_sample(recurrence, "scan1"),
    **_sample(shapes, "chain3"),
    **{f"casts-{name}": Casts(name) for name in ("f8E4M3FN", "f8E5M2")},
    **{f"roundtrip-{name}": quantized.RoundTrip(name, 19, 100) for name in ("q4f16_1", E4M3)},
    **{f"odd-{name}": _matmul(name, 47, 100, (0, 1, 3, 17, 70)) for name in quantized.NAMED},
    "roundtrip-q4g192": quantized.RoundTrip("q4g192", 19, 200),
    # Every size of a group; those of 192 and 256 are split among stages.
    **{
        f"search-{bits}g{group}": _matmul((bits, group), 19, 2 * group + 70, (1, 3, 50))
        for bits, group in SEARCHED
    },
    "siblings": Siblings(("q4g256", "q5g192", "q8_0", "q4_0"), 600),
    "odd-narrow": quantized.Matmul("q4_0", "f32", 17, 33, "bf16", "f16"),
    "odd-int8": quantized.Matmul("q8_0", "int8", 17, 33),
    **{f"fused-{name}": Layer(name) for name in ("two_consumers", "elementwise_before")},
    **{name: GivenProducts(case) for name, case in schemes.SUITE.cases.items()},
    "head16": _shaped(1, 1, 16, 8, scale=-0.3),
    "head64": _shaped(9, 1, 64, 256, window=200),
    "head80": _shaped(2, 2, 80, 16),
    "head128": _shaped(4, 1, 128, 32),
    "head256": _shaped(2, 1, 256, 32),
    "group20": _shaped(20, 1, 32, 64),
    "full-tiles": _matmul("q4_0", 1100, 128, (1700,)),
    "deep-rings": _matmul("q4_0", 16, 14464, (1, 9, 49)),
    "ranges": Ranges("q4_0", "f32", 20, 64),
    **{f"fp8-{name}": Float8Products(name, "f32", 47, 300, tokens=(70,)) for name in (E4M3, E5M2)},
    "large-fp8": Float8Products(E4M3, "f32", 2064, 640, tokens=(100, 1100)),
    "large-tiles": _matmul("q4_0", 2064, 640, (1100,)),
    "tile-q4_0": _matmul("q4_0", 144, 256, (1, 16, 17, 130)),
    **{f"large-{name}": _matmul(name, 528, 1152) for name in ("q4_0", "q8_0", E4M3, "q0f16")},
    "large-paged128": _paged(4, 1, 128),
    "large-paged64": _paged(6, 2, 64),
    "large-window128": _paged(4, 1, 128, window=150, soft_cap=3.0),
    "large-plain64": attention.Plain(2, Cache(2, 64, "f16", 1), sizes=((17, 140), (200, 200))),
    "huge-logits": HugeLogits(),
}


def with_products(case, products):
    """The op's case and its precision, or nothing if it has no such products."""
    if products == "f32":
        return case, F32_SUMS
    precision = next((F16_PRODUCTS[k] for k in type(case).__mro__ if k in F16_PRODUCTS), None)
    if not precision or getattr(case, "activations", None) == "int8":
        return None
    return dataclasses.replace(case, products=products), precision


@dataclass(frozen=True)
class Model:
    """`checkpoint` is in `tiny_models.MODELS`. A run is a number of tokens, how many of them are
    prefilled, and the most in one call."""

    checkpoint: str
    scheme: str
    runs: tuple = ((53, 50, 17), (104, 100, 512))

    def options(self, products):
        """Those of llm-quantize-weights, and the precision of the logits."""
        if products == "f32":
            return {"activations": "f32", "kv_dtype": "f32"}, 1e-4
        return {"activations": "f16", "kv_dtype": "f16"}, 1e-2

    def save(self, folder):
        """Writes the checkpoint, and gives the flags of llm-run and the logits of each run."""
        # PyTorch takes seconds to load, and a pack that is up to date does not need it.
        import checkpoints
        from tiny_models import MODELS, WIDE, default_logits

        config, storage = (MODELS | {"llama-wide": WIDE})[self.checkpoint]
        checkpoints.save(config, folder, **storage)
        tokens = checkpoints.random_tokens(max(count for count, _, _ in self.runs))
        if self.scheme == "q4":
            logits = default_logits(folder, tokens)
        else:
            logits = checkpoints.logits(folder, tokens, self.scheme)
        for count, prefilled, chunk in self.runs:
            listed = ",".join(map(str, tokens[:count]))
            flags = ["--tokens", listed, "--decode-from", str(prefilled), "--chunk", str(chunk)]
            yield flags, Rows(logits[:count], "f32")


LONG = ((53, 50, 17), (304, 300, 512))
MODELS = {
    **{f"llama-{scheme}": Model("llama", scheme, LONG[:1]) for scheme in quantized.NAMED},
    "odd-q3f16_0": Model("llama-odd", "q3f16_0"),
    "gpt2-q4_0": Model("gpt2", "q4_0"),
    "head64-q4f16_1": Model("llama3-bf16-tied", "q4f16_1", LONG),
    "head128-q4": Model("llama-wide", "q4", LONG),
    "head128-fp8": Model("llama-wide", E4M3, LONG),
}

SANITIZED = {"large-q4_0", "large-paged128", "odd-q8_0", "paged7", "head128-q4"}
"""These also run under compute-sanitizer, and their bundles hold cubins."""
