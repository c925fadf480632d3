"""GGUF files keep their values and their size, and give the models that transformers does."""

import io
import json
import struct

import gguf
import numpy as np
import pytest
import regex
import sentencepiece
import tokenizers
import transformers
from gguf import GGMLQuantizationType as Kind
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

import checkpoints
import gguf_files
import harness
from llm_dialect.checkpoint import locate
from llm_dialect.tokenizer import Tokenizer
from test_ops_quantized import RoundTrip
from tiny_models import EXACT, INT8, LLAMA3_ROPE, assert_matches

CODED = list(gguf_files.FLOAT_FIELDS)
FLOATS = [Kind.F32, Kind.F16, Kind.BF16]
SMALL = {
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "eos_token_id": 0,
}
GROUPED = SMALL | {"num_key_value_heads": 2, "rms_norm_eps": 1e-2}
GEMMA = GROUPED | {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 9}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LONG_ROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "attention_factor": 1.25,
    "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
    "long_factor": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
}
GEMMA3_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e3},
}
FAMILIES = {
    "llama": GROUPED
    | {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "tie_word_embeddings": True},
    "mistral": GROUPED | {"sliding_window": 9},
    "qwen2": GROUPED | {"rope_parameters": YARN},
    "qwen3": GROUPED | {"head_dim": 32},
    "gemma2": GEMMA | {"num_hidden_layers": 2, "attn_logit_softcapping": 2.0},
    "gemma3_text": GEMMA | {"num_hidden_layers": 6, "rope_parameters": GEMMA3_ROPES},
    "phi3": GROUPED | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16},
    "gpt_neox": SMALL | {"use_parallel_residual": False},
    "gpt2": {key: value for key, value in SMALL.items() if key != "intermediate_size"},
}


def convert(root, kinds, family="llama", settings=GROUPED, **options):
    config = transformers.AutoConfig.for_model(family, **settings)
    source = checkpoints.save(config, root / "source")
    return gguf_files.convert(source, config, root, kinds, **options)


def refusal(file):
    message = harness.tool("llm-translate", "--import-model", file, status=1).stderr
    assert file.name in message
    return message


def dequantizing_function(file, kind, rows, columns):
    """A function that dequantizes the tensor named after `kind`."""
    size = gguf.GGML_QUANT_SIZES[kind][0]
    factors = {Kind.Q2_K: 32}.get(kind, 16) if size == 256 else 0
    parts = {"codes": f"{columns}xi8", "scales": f"{columns // size}xf16"}
    if len(gguf_files.FLOAT_FIELDS[kind]) == 2:
        parts["offsets"] = parts["scales"]
    if factors:
        parts["factors"] = f"{columns // size * factors}xi8"
    parts = {name: f"tensor<{rows}x{rest}>" for name, rest in parts.items()}
    scheme = "q8_0_full" if kind == Kind.Q8_0 else kind.name.lower()
    matrix, result = f"!llm.quantized<{rows}x{columns}, {scheme}>", f"tensor<{rows}x{columns}xf32>"
    loads = [f'%{n} = llm.weight "{file}" "{kind.name}:{n}" : {t}' for n, t in parts.items()]
    return f"""func.func @{kind.name}() -> {result} {{
        {" ".join(loads)}
        %q = llm.assemble {", ".join(f"%{name}" for name in parts)} block = [1, {size}]
            : {", ".join(parts.values())} -> {matrix}
        %w = llm.dequantize %q : {matrix} -> {result}
        return %w : {result}
    }}"""


def test_each_type_dequantizes_exactly_and_keeps_its_size(path, compile_mlir, tmp_path, rng):
    shape = (64, 768)
    tensors = {kind.name: (gguf_files.random_blocks(rng, kind, *shape), kind) for kind in CODED}
    file = gguf_files.write(tmp_path / "types.gguf", "llama", {}, tensors)
    source = "\n".join(dequantizing_function(file, kind, *shape) for kind in CODED)
    bundle = compile_mlir(source, path=path)
    sizes = {weight["name"]: weight["bytes"] for weight in bundle.manifest["weights"]}
    for name, (data, kind) in tensors.items():
        expected = gguf.dequantize(data, kind)
        np.testing.assert_array_equal(bundle.call(name).view("u4"), expected.view("u4"), name)
        assert path == "linalg" or sizes[f"{name}:codes"] == data.nbytes


def test_quantizing_to_q5_0(compile_mlir, rng):
    case, weight = RoundTrip("q5_0", 19, 96), rng.standard_normal((19, 96), np.float32)
    values, _ = compile_mlir(f"func.func @f{case.source}").call("f", weight, np.zeros(0, np.int32))
    expected = gguf.dequantize(gguf.quantize(weight, Kind.Q5_0), Kind.Q5_0)
    np.testing.assert_array_equal(values, expected)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """What a Q4_K_M file holds."""
    settings = GROUPED | {"hidden_size": 256, "intermediate_size": 256}
    kinds = [Kind.Q6_K, Kind.Q4_K, Kind.Q4_K]
    return convert(tmp_path_factory.mktemp("mixed"), kinds, settings=settings)


@pytest.mark.parametrize(
    ("device", "activations", "tolerance"),
    [("cpu", "int8", INT8), ("cuda:sm_90a", "f16", 5e-3)],
)
def test_k_quants(device, activations, tolerance, mixed, compile_model):
    file, twin = mixed
    bundle = compile_model(file, None, activations=activations, kv_dtype="f32", device=device)
    assert bundle.manifest["model"]["quantization"] == "q4_k"
    assert_matches(bundle, twin, "q0f32", tolerance, count=7, decode_from=6)


def test_k_quants_compile_for_metal(mixed, compile_model):
    bundle = compile_model(mixed[0], None, target="iphone", device="metal")
    assert list((bundle.folder / "kernels").glob("*.metal"))


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, compile_model, tmp_path):
    file, twin = convert(tmp_path, [Kind.Q4_1], family, FAMILIES[family])
    bundle = compile_model(file, None, activations="f32", kv_dtype="f32")
    assert_matches(bundle, twin, "q0f32", EXACT, count=40, decode_from=37)


def test_a_split_file_of_floats_is_quantized_as_any_checkpoint(compile_model, tmp_path):
    _, twin = convert(tmp_path, FLOATS, split_max_tensors=5)
    first, _, last = sorted(tmp_path.glob("model-*.gguf"))
    bundle = compile_model(first, "q4_0", activations="f32", kv_dtype="f32")
    assert_matches(bundle, twin, "q4_0", EXACT, count=9, decode_from=7)
    assert "name the first" in refusal(last)
    last.unlink()
    message = harness.tool("llm-translate", "--import-model", first, status=1).stderr
    assert f"{last.name}': the file is missing" in message


def test_q4_keeps_a_file_of_q4_0(compile_model, tmp_path):
    file, twin = convert(tmp_path, [Kind.Q4_0])
    bundle = compile_model(file, "q4", activations="f32", kv_dtype="f32")
    assert bundle.manifest["model"]["quantization"] == "q4_0"
    assert_matches(bundle, twin, "q0f32", EXACT, count=9, decode_from=7)


def test_a_quantized_file_cannot_be_quantized_again(mixed, tmp_path):
    options = ["--quantization", "q4_0", "-o", tmp_path / "b"]
    assert "already quantized" in harness.llmc("compile", mixed[0], *options, status=1).stderr


def test_an_infinite_scale_is_refused(tmp_path):
    data = np.zeros((64, 36), np.uint8)
    data[40, 18:20] = [0, 0x7C]
    file, _ = convert(tmp_path, [Kind.Q4_0], tensors={"blk.0.attn_q.weight": (data, Kind.Q4_0)})
    message = harness.llmc("compile", file, "-o", tmp_path / "b", status=1).stderr
    assert "'blk.0.attn_q.weight:scales' holds a NaN or an infinity" in message


@pytest.mark.parametrize(
    ("metadata", "tensors", "cause"),
    [
        ({"llama.expert_count": 8}, {}, "'llama.expert_count'"),
        ({"llama.attention.causal": False}, {}, "'llama.attention.causal'"),
        ({"llama.rope.dimension_count": 8}, {}, "'llama.rope.dimension_count'"),
        ({"llama.rope.scaling.type": "dynamic"}, {}, "'llama.rope.scaling.type' is \"dynamic\""),
        ({"llama.block_count": None}, {}, "'llama.block_count' is missing"),
        ({"llama.block_count": 2**31}, {}, "'llama.block_count' must be an integer from 1 to"),
        ({"llama.feed_forward_length": 32}, {}, "[96, 64], but its metadata implies [32, 64]"),
        ({}, {"blk.0.ffn_up.weight": None}, "'blk.0.ffn_up.weight' is missing"),
        ({}, {"blk.0.attn_q_norm.weight": np.ones(16, "f4")}, "has no place in this architecture"),
        ({}, {"rope_freqs.weight": np.zeros(8, "f4")}, "must be positive and finite"),
        ({}, {"x": (np.zeros((1, 18), "u1"), Kind.IQ4_NL)}, "the type IQ4_NL is not supported"),
    ],
)
def test_refused_model(metadata, tensors, cause, tmp_path):
    file, _ = convert(tmp_path, [Kind.Q4_0], metadata=metadata, tensors=tensors)
    assert cause in refusal(file)


def text(value):
    return struct.pack("<Q", len(value)) + value


def header(*, keys=(), tensors=(), version=3):
    counts = struct.pack("<IQQ", version, len(tensors), len(keys))
    return b"GGUF" + counts + b"".join(keys) + b"".join(tensors)


def entry(name=b"w", sizes=(32, 2), kind=Kind.F32, offset=0):
    return text(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def key(name, layout, *fields):
    return text(name) + struct.pack(f"<{layout}", *fields)


DATA = bytes(1024)
DAMAGED = {
    "the file is empty": b"",
    "not a GGUF file": b"<!DOCTYPE html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "cut off in its header": header(tensors=[entry()])[:-3],
    "cut off: it has": header(tensors=[entry()]),
    "version 1 is not supported": header(version=1),
    "big-endian": header(version=3 << 24),
    "tensors exceed the limit": b"GGUF" + struct.pack("<IQQ", 3, 2**63, 0),
    "keys exceed the limit": b"GGUF" + struct.pack("<IQQ", 3, 0, 2**63),
    "bytes in a name exceed": header(keys=[struct.pack("<Q", 2**64 - 1)]),
    "is not UTF-8": header(keys=[key(b"\xff", "IB", 0, 0)]),
    "key 'a': the header exceeds the limit": header(keys=[key(b"a", "IQ", 8, 2**64 - 1)]),
    "key 'a': the type 13 is unknown": header(keys=[key(b"a", "I", 13)]),
    "key 'a': arrays exceed the limit": header(keys=[key(b"a", "IIQ", 9, 0, 2**62)]),
    "key 'a': arrays of arrays": header(keys=[key(b"a", "IIQ", 9, 9, 1)]),
    "key 'a': it is listed twice": header(keys=[key(b"a", "IB", 0, 0)] * 2),
    "must be a power of two": header(keys=[key(b"general.alignment", "II", 4, 0)]),
    "tensor 'w': 5 axes exceed": header(tensors=[entry(sizes=[1] * 5)]),
    "on an axis exceed": header(tensors=[entry(sizes=[2**62, 4])]),
    "of 18446744073709551615 bytes": header(tensors=[entry(sizes=[2**30] * 4)]) + DATA,
    "an axis is empty": header(tensors=[entry(sizes=[0, 4])]),
    "not whole Q4_K blocks": header(tensors=[entry(kind=Kind.Q4_K)]),
    "is not aligned": header(tensors=[entry(offset=4)]) + DATA,
    "overlaps another": header(tensors=[entry(), entry(b"v", offset=32)]) + DATA,
    "'w' is listed twice": header(tensors=[entry(), entry(offset=256)]) + DATA,
    "'general.architecture' is \"mamba\"": header(
        keys=[key(b"general.architecture", "I", 8) + text(b"mamba")]
    ),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damaged_file(cause, tmp_path):
    file = tmp_path / "damaged.gguf"
    file.write_bytes(DAMAGED[cause])
    assert cause in refusal(file)


TEXTS = [
    "Hello world, it's 2027!",
    "  two spaces\n\nand\ttabs  ",
    "naïve 日本語 🙂\r\n",
    "x=1234567;y='LL'",
]


def compile_tokenizer(metadata, root):
    file, _ = convert(root, [Kind.Q4_0], metadata=metadata)
    harness.llmc("compile", file, "--no-weights", "-o", root / "bundle")
    return root / "bundle"


def test_byte_tokenizer_and_chat_template(tmp_path):
    folder = locate("HuggingFaceTB/SmolLM2-135M-Instruct")
    bundle = compile_tokenizer(gguf_files.describe_byte_tokenizer(folder, "smollm"), tmp_path)
    actual, expected = Tokenizer(bundle), Tokenizer(folder)
    assert (actual.size, actual.end_token) == (expected.size, expected.end_token)
    for sample in [*TEXTS, "Hi<|im_end|>\n"]:
        assert actual.encode(sample) == expected.encode(sample)
        assert actual.encode_chat(sample) == expected.encode_chat(sample)
    assert ["".join(actual.decode(actual.encode(sample))) for sample in TEXTS] == TEXTS
    assert set(json.loads((bundle / "manifest.json").read_text())["model"]["end_tokens"]) == {0, 2}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("qwen2", PRETOKENIZE_REGEX), ("llama-bpe", TikTokenConverter().pattern)],
    ids=["qwen2", "llama-bpe"],
)
def test_words_are_split_as_in_transformers(name, pattern, tmp_path):
    folder = locate("HuggingFaceTB/SmolLM2-135M-Instruct")
    bundle = compile_tokenizer(gguf_files.describe_byte_tokenizer(folder, name), tmp_path)
    splitter = tokenizers.Tokenizer.from_file(str(bundle / "tokenizer.json")).pre_tokenizer
    for sample in TEXTS:
        words = [sample[begin:end] for _, (begin, end) in splitter.pre_tokenize_str(sample)]
        assert words == regex.findall(pattern, sample)


@pytest.fixture(scope="module")
def sentence_piece():
    """A model trained as Llama 2's was, and its metadata."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter((harness.ROOT / "docs" / "dialect.md").read_text().splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return pieces, {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [*map(pieces.id_to_piece, range(600)), "[PAD600]"],
        "tokenizer.ggml.scores": [*map(pieces.get_score, range(600)), -1e3],
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * 341 + [5],
    }


def test_sentence_piece_tokenizer(sentence_piece, tmp_path):
    pieces, metadata = sentence_piece
    tokenizer = Tokenizer(compile_tokenizer(metadata, tmp_path))
    assert (tokenizer.size, tokenizer.end_token) == (600, 2)
    for sample in [*TEXTS, (harness.ROOT / "docs" / "models.md").read_text()]:
        assert tokenizer.encode(sample) == pieces.encode(sample, add_bos=True)
        assert "".join(tokenizer.decode(tokenizer.encode(sample))) == sample


def test_an_unknown_tokenizer_is_named(tmp_path):
    metadata = {"model": "gpt2", "pre": "novel", "tokens": ["a"]}
    metadata = {f"tokenizer.ggml.{name}": value for name, value in metadata.items()}
    file, _ = convert(tmp_path, [Kind.Q4_0], metadata=metadata)
    env = {"LLM_DIALECT_CACHE": str(tmp_path / "cache")}
    result = harness.llmc("run", file, "--prompt", "a", env=env, status=1)
    assert "'tokenizer.ggml.pre' is 'novel', which is not supported" in result.stderr
    assert f"{file} has no supported tokenizer" in result.stderr


def test_llmc_runs_a_file(sentence_piece, tmp_path):
    pieces, metadata = sentence_piece
    metadata = metadata | {"tokenizer.chat_template": "{{ bos_token }}[{{ messages[0].content }}]"}
    settings = GROUPED | {"vocab_size": 600}
    file, twin = convert(tmp_path, [Kind.Q5_1], settings=settings, metadata=metadata)
    tokens = prompt = pieces.encode("[the cache]", add_bos=True)
    for _ in range(6):
        tokens = [*tokens, int(checkpoints.logits(twin, tokens)[-1].argmax())]
    options = ["--prompt", "the cache", "--max-tokens", 6, "--activations", "f32"]
    env = {"LLM_DIALECT_CACHE": str(tmp_path / "cache")}
    first, second = (harness.llmc("run", file, *options, env=env) for _ in range(2))
    answer = "".join(Tokenizer(next(tmp_path.glob("cache/*/*/"))).decode(tokens[len(prompt) :]))
    assert first.stdout == second.stdout == answer + "\n"
    assert answer
    assert "Compiling" not in second.stderr
