"""Sessions of compiled models through the C API, on the CPU and on GPUs, against transformers."""

import functools
import json

import numpy as np
import pytest

import checkpoints
import harness
from checkpoints import random_tokens
from oracles import relative_l2

GPUS = ["vulkan:baseline", "opencl"]
CONFIG = checkpoints.llama(
    vocab_size=320,
    hidden_size=64,
    intermediate_size=64,
    num_attention_heads=2,
    max_position_embeddings=1 << 20,
)
PAGE = 32
# Of two layers, each with keys and values in f32.
PAGE_BYTES = 2 * 2 * PAGE * 64 * 4
# What a GPU's cache has room for at first.
FIRST_TOKENS = 8 * PAGE


class Script:
    """Commands for llm-session-script, and what each must give."""

    def __init__(self, checkpoint, bundle):
        self.checkpoint, self.bundle = checkpoint, bundle
        self.commands, self.expected, self.sequences = [], [], {}

    def _add(self, expected, *words):
        self.commands.append(" ".join(map(str, words)))
        self.expected.append(expected)

    def create(self, parent=None):
        number = min(set(range(len(self.sequences) + 1)) - set(self.sequences))
        self.sequences[number] = list(self.sequences.get(parent, []))
        self._add(number, *(["create"] if parent is None else ["fork", parent]))
        return number

    def truncate(self, sequence, length):
        del self.sequences[sequence][length:]
        self._add(sequence, "truncate", sequence, length)

    def destroy(self, sequence):
        del self.sequences[sequence]
        self._add(sequence, "destroy", sequence)

    def append(self, counts, error=None):
        """Adds `counts[sequence]` random tokens to each sequence, in one batch."""
        words, rows = ["append"], []
        for sequence, count in counts.items():
            tokens = random_tokens(count, seed=[len(self.commands), sequence])
            words += [sequence, count, *tokens]
            if not error:
                self.sequences[sequence] += tokens
                rows.append(checkpoints.logits(self.checkpoint, self.sequences[sequence])[-count:])
        self._add(error or np.concatenate(rows), *words)
        for sequence in counts:
            self._add(len(self.sequences[sequence]), "length", sequence)

    def interrupt(self, chances):
        self._add(chances, "interrupt", chances)

    def report(self):
        self._add(None, "report")

    def run(self, cache=0, chunk=0, gpu_bytes=0, contexts=1):
        """Checks every answer, and returns the reports."""
        args = [self.bundle.folder, cache, chunk, gpu_bytes, contexts]
        text = "\n".join(self.commands)
        output = harness.tool("llm-session-script", *args, stdin=text, env=self.bundle.env).stdout
        reports = []
        steps = contexts * list(zip(self.commands, self.expected, strict=True))
        for (command, expected), line in zip(steps, output.splitlines(), strict=True):
            actual = json.loads(line)
            if expected is None:
                reports.append(actual)
            elif isinstance(expected, np.ndarray):
                assert isinstance(actual, list), actual
                assert relative_l2(np.reshape(actual, expected.shape), expected) < 1e-4, command
            elif isinstance(expected, str):
                assert expected in actual
            else:
                assert actual == expected, command
        return reports


@pytest.fixture(scope="module")
def new_script(tmp_path_factory):
    checkpoint = checkpoints.save(CONFIG, tmp_path_factory.mktemp("model"))

    @functools.cache
    def compile_for(device):
        folder = tmp_path_factory.mktemp("compiled") / "bundle"
        return harness.compile_model(checkpoint, folder, "q0f32", device=device)

    return lambda device: Script(checkpoint, compile_for(device))


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_forks_and_ragged_batches_on_two_threads(new_script, device):
    script = new_script(device)
    parent, other = script.create(), script.create()
    script.append({parent: PAGE + 5, other: 3})
    child = script.create(parent)
    script.append({child: 1, other: PAGE, parent: 2})
    script.truncate(parent, 7)
    script.append({parent: 4, child: 1})
    script.run(chunk=24, contexts=2)


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_random_histories(new_script, device, rng):
    script = new_script(device)
    script.create()
    for _ in range(8):
        one = int(rng.choice(list(script.sequences)))
        script.truncate(script.create(one), rng.integers(len(script.sequences[one]) + 1))
        batch = rng.permutation(list(script.sequences))[:3]
        script.append({int(sequence): int(rng.integers(1, 24)) for sequence in batch})
        if len(script.sequences) > 3:
            script.destroy(one)
    script.run()


@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_full_cache_leaves_sequences_usable(new_script, device):
    script = new_script(device)
    first, second = script.create(), script.create()
    script.append({first: PAGE - 1, second: 2})
    script.append({second: 1, first: 2}, error="the cache is full")
    script.destroy(second)
    script.append({first: 2})
    script.run(cache=2 * PAGE)


@pytest.mark.parametrize("device", GPUS)
def test_a_step_is_one_submission_and_allocates_nothing(new_script, device):
    script = new_script(device)
    sequence = script.create()
    for _ in range(2):
        for _ in range(3):
            script.append({sequence: 1})
        script.report()
    before, after = script.run()
    added = {key: after[key] - before[key] for key in ("calls", "submissions", "allocations")}
    assert added == {"calls": 3, "submissions": 3, "allocations": 0}


@pytest.mark.parametrize("device", GPUS)
def test_cache_grows_with_use_and_survives_a_failure_to(new_script, device):
    script = new_script(device)
    sequence = script.create()
    script.append({sequence: FIRST_TOKENS - 2})
    script.report()
    script.append({sequence: 3})
    script.report()
    before, after = (report["memory_bytes"] for report in script.run())
    assert after - before == FIRST_TOKENS // PAGE * PAGE_BYTES

    # Forty pages fail at once, or when the second layer is held both old and new.
    script = new_script(device)
    sequence = script.create()
    script.append({sequence: FIRST_TOKENS - 2})
    script.append({sequence: 32 * PAGE}, error="bytes for the cache")
    script.report()
    script.append({sequence: 1})
    script.append({sequence: 3})
    for spare, grown in [(21, 0), (33, 16)]:
        (report,) = script.run(gpu_bytes=before + spare * PAGE_BYTES)
        assert report["memory_bytes"] == before + grown * PAGE_BYTES
