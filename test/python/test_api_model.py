"""Generating, batching, forking and rolling back from Python."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import checkpoints
import harness
import llm_dialect as llm
import tokenizer_files
from oracles import relative_l2

# The tokenizer has fewer tokens than the embedding has rows.
TOKENS = 258
CONFIG = checkpoints.llama(vocab_size=320, max_position_embeddings=1 << 17, eos_token_id=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = checkpoints.save(CONFIG, tmp_path_factory.mktemp("model"))
    return tokenizer_files.save(folder, chat_template=tokenizer_files.TEMPLATE)


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLM_DIALECT_CACHE", str(tmp_path_factory.mktemp("cache")))
        return llm.load(folder, llm.Options(quantization="q0f32"))


@pytest.fixture(scope="module")
def reference(folder):
    oracle = checkpoints.load(folder)
    return torch.no_grad()(lambda tokens: oracle(torch.tensor([tokens])).logits[0].numpy())


def test_random_forks_and_rollbacks_match_transformers(model, reference, rng):
    pool = [model.sequence([5])]
    for _ in range(60):
        sequence = pool[rng.integers(len(pool))]
        match rng.integers(5):
            case 0:
                pool = [*pool[-3:], sequence.fork()]
            case 1:
                sequence.truncate(rng.integers(1, len(sequence) + 1))
            case 2:
                sequence.extend(rng.integers(320, size=rng.integers(50)))
            case 3:
                start = len(sequence)
                drawn = list(sequence.sample(max_tokens=3, temperature=1, seed=0))
                assert sequence.tokens[start:] == drawn
            case 4:
                count = min(3, *map(len, pool))
                for member, logits in zip(pool, model.logits(pool, count), strict=True):
                    assert relative_l2(logits, reference(member.tokens)[-count:]) < 1e-4


def test_greedy_tokens_are_the_likeliest(model, reference):
    sequence = model.sequence(model.encode("hello"))
    drawn = list(sequence.sample(max_tokens=20))
    assert len(drawn) == 20
    assert drawn == reference(sequence.tokens[:-1])[-20:, :TOKENS].argmax(-1).tolist()
    sequence.truncate(len(sequence) - 20)
    assert list(sequence.sample(stop=[drawn[5]])) == drawn[: drawn.index(drawn[5])]


def test_sampling_matches_llm_run(model):
    flags = ["--temperature=0.9", "--top-k=50", "--top-p=0.95", "--seed=7", "--max-tokens=30"]
    flags += ["--generate", "--tokens=5,6", f"--vocab-limit={TOKENS}"]
    expected = harness.tool("llm-run", model.bundle.folder, *flags).stdout.split()
    options = {"temperature": 0.9, "top_k": 50, "top_p": 0.95, "seed": 7, "max_tokens": 30}
    assert list(model.sequence([5, 6]).sample(**options)) == list(map(int, expected))


@pytest.mark.parametrize("raw", [False, True])
def test_a_batch_and_threads_answer_as_single_prompts_do(raw, model):
    prompts = ["a", "a longer prompt, which fills more than a page", "b"]

    def answer(prompt):
        return model.generate(prompt, raw=raw, max_tokens=40)

    singles = [answer(prompt) for prompt in prompts]
    assert len(set(singles)) == 3
    assert answer(prompts) == singles
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(answer, prompts)) == singles


def test_a_seed_repeats_a_batch_whose_members_differ(model):
    first, again = (model.generate(["a"] * 3, temperature=1, seed=3, max_tokens=9) for _ in "12")
    assert first == again
    assert len(set(first)) == 3


def test_forks_share_the_cache_and_give_it_back(model):
    small = llm.load(model.bundle.folder, cache_tokens=128)
    parent = small.sequence(range(65))
    children = [parent.fork() for _ in range(3)]
    with pytest.raises(llm.CacheFullError):
        small.logits(children)
    first, second = small.logits(children[:2])
    np.testing.assert_allclose(first, second, atol=1e-5)
    parent.close()
    del children
    assert small.sequence(range(128)).logits().shape == (1, 320)


def test_ctrl_c_stops_a_prefill_and_keeps_the_sequence(model, reference, ctrl_c):
    sequence = model.sequence(range(40))
    sequence.logits()
    sequence.extend([7] * 131_000)
    with ctrl_c():
        sequence.logits()
    sequence.truncate(45)
    assert relative_l2(sequence.logits(), reference(sequence.tokens)[-1:]) < 1e-4


def test_bad_requests(model):
    sequence, closed = model.sequence([1, 2]), model.sequence([1])
    closed.close()
    other = llm.load(model.bundle.folder, threads=1)
    for mistake, message in [
        (lambda: sequence.extend([3, 320]), "token id 320"),
        (lambda: sequence.truncate(-1), "back to -1"),
        (lambda: sequence.logits(3), "the sequence has 2"),
        (lambda: model.logits([sequence, sequence]), "twice"),
        (lambda: other.logits([sequence]), "another model"),
        (closed.logits, "closed"),
        (closed.fork, "closed"),
        (lambda: model.generate("a", temperature=-1), "temperature"),
        (lambda: model.generate("a", top_p=0), "top_p"),
        (lambda: model.generate("a", max_tokens=-1), "max_tokens"),
        (lambda: llm.load(model.bundle.folder, threads=0), "threads"),
        (lambda: llm.load(model.bundle.folder, llm.Options()), "already compiled"),
    ]:
        with pytest.raises(llm.Error, match=message):
            mistake()
    assert sequence.tokens == [1, 2]


def test_generating_loads_neither_the_compiler_nor_numpy(model):
    script = (
        "import sys, llm_dialect; model = llm_dialect.load(sys.argv[1]);"
        "model.generate('a', max_tokens=2); print(open('/proc/self/maps').read())"
    )
    command = [sys.executable, "-c", script, model.bundle.folder]
    mapped = harness.run(command, env=harness.LLMC_ENV).stdout
    assert "model.so" in mapped
    assert not any(name in mapped for name in ("libMLIR", "libLLVM", "numpy"))
