"""llm-run's command line, on compiled bundles."""

import json
import os
import shutil

import ml_dtypes
import numpy as np
import pytest

import checkpoints
import harness
from oracles import relative_l2

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}
IDENTITIES = {name: f"?x?x3x{name}" for name in DTYPES} | {"scalar": "f32"}
SOURCE = """
func.func @divide(%a: tensor<?xi32>, %b: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %quotient = arith.divsi %a, %b : tensor<?xi32>
  %remainder = arith.remsi %a, %b : tensor<?xi32>
  return %quotient, %remainder : tensor<?xi32>, tensor<?xi32>
}
""" + "".join(
    f"func.func @keep_{name}(%x: tensor<{t}>) -> tensor<{t}> {{ return %x : tensor<{t}> }}\n"
    for name, t in IDENTITIES.items()
)
# Not a multiple of the page size.
MAX_SEQ_LEN = 45
PROMPT = [5, 17, 2, 200]


def run(bundle, *args, **options):
    return harness.tool("llm-run", bundle, *args, **options)


def refusal(bundle, *args, **options):
    result = run(bundle, *args, status=1, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("llm-run: error: ")
    return result.stderr


def join(tokens):
    return ",".join(map(str, tokens))


def generate(bundle, *args, prompt=PROMPT):
    result = run(bundle, "--generate", "--tokens", join(prompt), *args)
    return [int(line) for line in result.stdout.splitlines()]


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    return harness.compile_mlir(SOURCE, tmp_path_factory.mktemp("functions") / "bundle").folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    config = checkpoints.llama(max_position_embeddings=MAX_SEQ_LEN, eos_token_id=None)
    return checkpoints.save(config, tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    return harness.compile_model(
        checkpoint, tmp_path_factory.mktemp("model") / "bundle", "q0f32"
    ).folder


@pytest.fixture
def edited(model, tmp_path):
    """A copy of the model's bundle whose manifest has passed through `edit`."""

    def copy(edit):
        folder = shutil.copytree(model, tmp_path / "edited")
        manifest = json.loads((folder / "manifest.json").read_text())
        edit(manifest)
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    return copy


def keep(name="f32"):
    return ["--function", f"keep_{name}", "--input", "x.npy", "--output", "y.npy"]


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize(
    ("order", "byte_order", "version"), [("C", "<", 1), ("F", "<", 2), ("F", ">", 3)]
)
def test_reads_every_layout_of_every_type(functions, rng, name, order, byte_order, version):
    x = (rng.normal(size=(4, 5, 3)).clip(0) * 20).astype(DTYPES[name])
    x = x.view(np.uint16) if name == "bf16" else x
    with open("x.npy", "wb") as file:
        saved = x.astype(x.dtype.newbyteorder(byte_order), order=order)
        np.lib.format.write_array(file, saved, version=(version, 0))
    run(functions, *keep(name))
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)


def test_reads_bfloat16_as_ml_dtypes_saves_it(functions, rng):
    x = rng.normal(size=(1, 2, 3)).astype(ml_dtypes.bfloat16)
    np.save("x.npy", x)
    run(functions, *keep("bf16"))
    np.testing.assert_array_equal(np.load("y.npy"), x.view(np.uint16), strict=True)


@pytest.mark.parametrize(("name", "shape"), [("scalar", ()), ("f32", (2, 0, 3))])
def test_scalars_and_empty_arrays(functions, name, shape):
    x = np.full(shape, 1.5, np.float32)
    np.save("x.npy", x)
    run(functions, *keep(name))
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)


def test_inputs_and_outputs_are_in_signature_order(functions):
    np.save("a.npy", np.int32([17, 9]))
    np.save("b.npy", np.int32([5, 2]))
    inputs = ["--function", "divide", "--input", "a.npy", "--input", "b.npy"]
    run(functions, *inputs, "--output", "q.npy", "--output", "r.npy")
    assert (np.load("q.npy").tolist(), np.load("r.npy").tolist()) == ([3, 4], [2, 1])

    assert 0 < json.loads(run(functions, *inputs, "--repeat", 5).stdout)["seconds"] < 1
    assert "needs 2 --input, not 1" in refusal(functions, *inputs[:4])
    assert "needs 2 --output, not 1" in refusal(functions, *inputs, "--output", "q.npy")
    assert "given twice" in refusal(functions, *inputs, *["--output", "q.npy"] * 2)
    outputs = ["--output", "a.npy", "--output", "missing/r.npy"]
    assert "missing/r.npy: cannot write" in refusal(functions, *inputs, *outputs)
    assert np.load("a.npy").tolist() == [17, 9]
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "q.npy", "r.npy"]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((1, 1, 3)), "x.npy: the array has the type float64 and the function takes f32"),
        (np.zeros((1, 2, 4), np.float32), "must be f32[?, ?, 3], not f32[1, 2, 4]"),
        (np.zeros(3, np.float32), "not f32[3]"),
        (np.zeros((1,) * 9, np.float32), "more than 8 axes"),
        (np.zeros(3, [("a", np.float32)]), "structured arrays are not supported"),
        (np.array([None]), "has the type object"),
    ],
)
def test_names_a_mismatched_array(functions, array, message):
    np.save("x.npy", array)
    assert message in refusal(functions, *keep())
    assert os.listdir() == ["x.npy"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "not a .npy file"),
        (lambda _: b"PK\3\4 and more", "a .npz archive"),
        (lambda data: data[:-5], "the file is cut off: 5 more bytes"),
        (lambda data: data[:20], "the file is cut off"),
        (lambda data: data.replace(b"NUMPY\1", b"NUMPY\4"), ".npy format version 4.0"),
        (lambda data: data.replace(b"(1,", b"(-1,"), "damaged .npy header: expected a size"),
        (lambda data: data.replace(b"(1,", b"(9" + b"0" * 17 + b","), "the array is over"),
        (lambda data: data.replace(b"(1,", b"(4" + b"0" * 10 + b","), "the file is cut off"),
    ],
)
def test_names_a_damaged_file(functions, tmp_path, damage, message):
    file = tmp_path / "x.npy"
    np.save(file, np.zeros((1, 2, 3), np.float32))
    file.write_bytes(damage(file.read_bytes()))
    assert f"x.npy: {message}" in refusal(functions, *keep())


@pytest.mark.parametrize(
    "flags",
    [[], ["--chunk", 7], ["--decode-from", 0], ["--decode-from", 30, "--threads", 5]],
)
def test_logits_up_to_max_seq_len(model, checkpoint, flags):
    tokens = checkpoints.random_tokens(MAX_SEQ_LEN)
    run(model, "--tokens", join(tokens), "--logits", "y.npy", *flags)
    assert relative_l2(np.load("y.npy"), checkpoints.logits(checkpoint, tokens)) < 1e-4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tokens", "1,256", "--decode-from", 1], "token id 256 is outside the vocabulary"),
        (["--tokens", "1,-2"], "'-2' is not a token id"),
        (["--tokens", "1,2.5"], "'2.5' is not a token id"),
        (["--tokens", 2**32 + 1], "'4294967297' is not a token id"),
        (["--tokens", " "], "holds no token id"),
        (["--tokens", join([1] * 46)], "46 tokens, over the bundle's max_seq_len of 45"),
        (["--tokens", "1,2", "--decode-from", 3], "only 2 tokens"),
        (["--tokens-file", "missing"], "missing: cannot open"),
        (["--tokens", 1, "--threads", 5000], "threads must be from 1 to 1024"),
    ],
)
def test_refusal_keeps_the_old_logits(model, tmp_path, flags, message):
    (tmp_path / "y.npy").write_text("old")
    assert message in refusal(model, *flags, "--logits", "y.npy")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_greedy_generation_fills_the_context(model, checkpoint):
    result = run(model, "--generate", "--tokens-file", "-", stdin="5 17,\t2\r\n200\n")
    assert "the context of 45 tokens is full" in result.stderr
    tokens = PROMPT + [int(line) for line in result.stdout.splitlines()]
    assert len(tokens) == MAX_SEQ_LEN + 1
    best = checkpoints.logits(checkpoint, tokens[:-1]).argmax(-1)
    assert tokens[len(PROMPT) :] == best[len(PROMPT) - 1 :].tolist()


def test_generation_stops(model, edited):
    tokens = generate(model, "--max-tokens", 8)
    assert len(tokens) == 8
    assert generate(model, "--max-tokens", 0) == []
    before = tokens[: tokens.index(tokens[5])]
    assert generate(model, "--stop", f"999,{tokens[5]}") == before
    assert generate(edited(lambda m: m["model"].update(end_tokens=[tokens[5]]))) == before


def test_sampling_options(model):
    hot = ["--temperature", 2]
    assert generate(model, *hot, "--seed", 1) == generate(model, *hot, "--seed", 1, "--threads", 3)
    assert generate(model, *hot, "--seed", 1) != generate(model, *hot, "--seed", 2)
    assert generate(model, *hot) != generate(model, *hot)
    assert generate(model, *hot, "--top-k", 1) == generate(model)
    assert generate(model, *hot, "--top-p", 0) == generate(model)
    assert set(generate(model, "--temperature", 50, "--vocab-limit", 2, "--seed", 0)) == {0, 1}
    assert "top-p" in refusal(model, "--generate", "--tokens", 1, "--top-p", 1.5)


def test_benchmark(model):
    def measure(*flags):
        return json.loads(run(model, "--benchmark", "--json", *flags).stdout)

    rates = measure("--prefill", 45, "--decode", 5, "--depth", 40, "--repeat", 3, "--threads", 3)
    assert rates["prefill_tokens_per_s"] > 0
    assert rates["decode_tokens_per_s"] > 0
    assert rates["threads"] == 3
    assert measure("--prefill", 0, "--decode", 1)["prefill_tokens_per_s"] is None
    assert measure("--prefill", 1, "--decode", 0)["decode_tokens_per_s"] is None
    assert "--prefill needs 512 tokens" in refusal(model, "--benchmark")


def test_benchmark_decodes_sequences_together(model):
    # Together they are far longer than the one sequence that the cache holds by default.
    flags = ["--prefill=0", "--decode=5", "--depth=40", "--sequences=7", "--chunk=280"]
    result = run(model, "--benchmark", "--json", "--profile", *flags)
    rates = json.loads(result.stdout)
    assert rates["sequences"] == 7
    assert rates["decode_tokens_per_s"] > 0
    # In each of the layers, a prefill, five steps to warm up and five that are timed.
    (line,) = (line for line in result.stderr.splitlines() if "(attention)" in line)
    runs, rows = map(float, line.split()[2:4])
    assert runs % 11 == 0
    assert rows == pytest.approx((7 * 40 + 10 * 7) / 11, abs=1)


def test_weightless_bundle_needs_random_weights(edited):
    bundle = edited(lambda manifest: manifest.update(weights_file=None))
    flags = ["--tokens", join(PROMPT), "--logits", "y.npy"]
    assert "--random-weights" in refusal(bundle, *flags)
    run(bundle, *flags, "--random-weights")
    logits = np.load("y.npy")
    assert np.isfinite(logits).all()
    assert logits.std() > 0


def test_names_the_wrong_bundle(functions):
    assert "nowhere/manifest.json: cannot open" in refusal("nowhere", "--benchmark")
    assert "no model" in refusal(functions, "--benchmark")
    assert "no function 'g'; the bundle has divide" in refusal(functions, "--function", "g")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 106, "One of --function, --logits, --generate and --benchmark is required"),
        (["--generate"], 106, "--tokens or --tokens-file is required"),
        (["--benchmark", "--threads", 0], 105, "--threads"),
        (["--benchmark", "--sequences", 0], 105, "--sequences"),
        (["--benchmark", "--seed", 1], 107, "--seed requires --generate"),
        (["--benchmark", "--generate"], 108, "excludes"),
    ],
)
def test_usage_errors(flags, status, message):
    assert message in run("bundle", *flags, status=status).stderr
