"""What Python adds to a call of a compiled function, and to generation beside llm-run."""

import argparse
import statistics
import subprocess
import time
import timeit
from collections.abc import Iterable

import numpy as np

import llm_dialect as llm
from llm_dialect import native

PROMPT = "Write a long story about a lighthouse."
CALLS = 20_000


def time_calls() -> None:
    b = llm.Builder()
    x, y = b.function("add", "tensor<?xf32>", "tensor<?xf32>")
    b.returns(b.op("arith.addf", x, y))
    add = b.finish().compile()["add"]
    array = np.arange(16, dtype=np.float32)
    np.testing.assert_array_equal(add(array, array), 2 * array)
    seconds = timeit.repeat(lambda: add(array, array), number=CALLS, repeat=9)
    print(f"a call: {statistics.median(seconds) / CALLS * 1e6:.2f} microseconds")


def rate(pieces: Iterable[object]) -> float:
    """Pieces a second from the first to the last, which leaves out loading and prefill."""
    times = [time.perf_counter() for _ in pieces]
    return (len(times) - 1) / (times[-1] - times[0])


def time_generation(model: llm.Model, tokens: int, threads: int, rounds: int) -> None:
    prompt = model.encode(PROMPT)
    expected = list(model.sequence(prompt).sample(max_tokens=tokens))
    flags = [f"--tokens={','.join(map(str, prompt))}", f"--max-tokens={len(expected)}"]
    command = [str(native.find("llm-run")), str(model.bundle.folder), "--generate", *flags]
    command.append(f"--threads={threads}")
    if list(map(int, subprocess.check_output(command).split())) != expected:
        raise llm.Error("Python and llm-run generate different tokens")

    def from_llm_run() -> float:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            return rate(process.stdout)

    def from_python() -> float:
        # This side also turns each token into text.
        answer = model.sequence(prompt).sample(max_tokens=tokens)
        pieces = model.decode_answer(prompt, answer)
        next(pieces)
        start = time.perf_counter()
        "".join(pieces)
        return (len(expected) - 1) / (time.perf_counter() - start)

    pairs = [(from_llm_run(), from_python()) for _ in range(rounds)]
    tool, python = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(second / first for first, second in pairs)
    print(f"{len(expected)} tokens on {threads} thread(s), a second: ", end="")
    print(f"llm-run {tool:.1f}, Python {python:.1f}, median ratio {ratio:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    time_calls()
    model = llm.load(args.model, threads=args.threads)
    time_generation(model, args.tokens, args.threads, args.rounds)


if __name__ == "__main__":
    main()
