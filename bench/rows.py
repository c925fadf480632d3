"""Measures the rows of speed and of time."""

from dataclasses import replace
from functools import partial

from ceilings import FOUR_BIT, READ, Costs, measure_arithmetic, measure_reading
from engines import LLMC, Ours
from llm_dialect.support import Error
from measure import Timer, Usage, Work, execute, take_turns
from report import LLAMA, MACS, OURS, SECONDS, TOKENS, Row, medians
from shapes import SHAPES, write_config
from subject import DEFAULT, FORMATS, Setup, Subject, read_into_memory
from user_layer import UserLayer

# A peer takes up to a minute for a longer prompt than this, and gets one only once for a row.
LONG = 1024
PROMPT = "Write a story about a lighthouse."


def speed(subject: Subject, format: str, work: Work, rounds: int, with_bench: bool) -> Row:
    """Tokens a second of each engine in turn, with the ceilings measured next to each of ours."""
    setup, contest = subject.setup, subject.contest(format)
    ours, costs = contest.ours, Costs(contest.ours.bundle, subject.shape)
    long_prefill = work.prefill and work.tokens > LONG
    our_rounds = setup.rounds or (2 if long_prefill else rounds)
    peer_rounds = setup.rounds or (1 if long_prefill else rounds)

    def time_ours() -> dict[str, float]:
        ceilings = measure_arithmetic(setup.threads)
        ceilings |= measure_reading(setup.threads, costs.step_bytes(work))
        return {OURS: ours.speed(work), **ceilings}

    timers: list[tuple[Timer, int]] = [(time_ours, our_rounds)]
    notes = [costs.settings]
    if work.sequences == 1:
        kind = FORMATS[format]
        if peer := contest.llama_cpp:
            flash = subject.prefers_flash(work)
            timers.append((lambda: {LLAMA: peer.speed(work, flash)}, peer_rounds))
            notes.append(f"{kind} {'with' if flash else 'without'} flash attention")
        if with_bench and (bench := setup.llama_bench):
            # It fills its cache anew for each sample.
            count = setup.rounds or (1 if work.depth > LONG else peer_rounds)
            timers.append((lambda: {bench.name: bench.speed(subject.gguf(kind), work)}, count))

    samples = take_turns(timers)
    figures = medians(samples)
    if not work.prefill:
        read = figures[OURS] / work.sequences * costs.step_bytes(work)
        notes.insert(1, f"reads {read / 1e9:.1f} of {figures[READ] / 1e9:.1f} GB/s")
    held = costs.weight_bytes + work.sequences * work.length * costs.token_bytes
    extra = (ours.peak_bytes - held) / 1e6
    limit = costs.limit(work, figures)
    return Row("", TOKENS, samples, limit=limit, megabytes=extra, note="; ".join(notes))


def user_layer(subject: Subject, tokens: int) -> Row:
    setup = subject.setup
    layer = UserLayer(subject.checkpoint, setup.scratch, tokens, setup.threads)

    def time() -> dict[str, float]:
        return {OURS: layer.macs_per_second() / 1e9, **measure_arithmetic(setup.threads)}

    samples = take_turns([(time, setup.rounds or 3)])
    limit = medians(samples).get(FOUR_BIT, 0) / 1e9
    return Row("", MACS, samples, limit=limit or None, note=f"q4_0, {tokens} tokens")


def generate_code(setup: Setup, shape: str) -> Row:
    folder = setup.scratch / "weightless"
    folder.mkdir(exist_ok=True)
    write_config(SHAPES[shape], folder)
    compile = partial(Ours, folder, folder / "bundle", setup.threads, "--no-weights")
    return _time_row([compile().compiling for _ in range(setup.rounds or 3)])


def compile_weights(subject: Subject, format: str, peer: str) -> Row:
    """llama.cpp's quantizer gives every matrix the type `peer`, and starts from 16 bits too."""
    setup, usages = subject.setup, []

    def time_ours() -> dict[str, float]:
        usages.append(subject.compile(format).compiling)
        return {}

    def time_peer() -> dict[str, float]:
        import llama

        source, file = subject.gguf("F16"), setup.scratch / "quantized.gguf"
        read_into_memory(source)
        seconds = llama.quantize(source, file, peer, setup.threads, pure=True)
        file.unlink()
        return {LLAMA: seconds}

    peer_rounds = (setup.rounds or 1) * setup.llama_cpp
    theirs = take_turns([(time_ours, setup.rounds or 2), (time_peer, peer_rounds)])
    subject.check(format)
    row = _time_row(usages)
    return replace(row, samples=row.samples | theirs, note=f"against {peer}" if theirs else "")


def first_token(subject: Subject) -> Row:
    """From the start of `llmc run` to its end, once an earlier run has filled the cache."""
    setup = subject.setup
    subject.check(DEFAULT)
    command = [*LLMC, "run", subject.checkpoint, "--prompt", PROMPT, "--max-tokens", 1]
    command += ["--temperature", 0, "--threads", setup.threads]
    env = {"LLM_DIALECT_CACHE": str(setup.scratch / "cache")}
    first, *usages = (execute(*command, env=env) for _ in range(1 + (setup.rounds or 5)))
    if answers := {usage.output for usage in usages} - {first.output}:
        raise Error(f"the cached bundle answers {answers.pop()!r}, and not {first.output!r}")
    return _time_row(usages)


def _time_row(usages: list[Usage]) -> Row:
    peak = max(usage.peak_bytes for usage in usages) / 1e6
    return Row("", SECONDS, {OURS: [usage.seconds for usage in usages]}, megabytes=peak)
