"""The command line of llmc."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

DEFAULT_MAX_TOKENS = 512
DEFAULT_CONTEXT = 512
DEFAULT_BUDGET = 60


def make_parser() -> argparse.ArgumentParser:
    """Options that are not given are absent from the result, so defaults stay with their users."""
    parser = argparse.ArgumentParser(prog="llmc", description="Compile and run language models.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )

    model = "a checkpoint folder, a GGUF file or a name on the Hugging Face hub"
    sub = command("compile", "Compile a model into a bundle.")
    sub.add_argument("model", metavar="MODEL", help=model)
    sub.add_argument("-o", "--output", required=True, metavar="BUNDLE", help="the folder to write")
    sub.add_argument("--no-weights", action="store_true", help="code only, from config.json alone")
    sub.add_argument("--dump-ir", type=Path, metavar="DIR", help="write the IR after each stage")
    _add_compile_options(sub)

    sub = command("run", "Print a model's answer to a prompt.")
    sub.add_argument("model", metavar="MODEL_OR_BUNDLE", help=f"a bundle, {model}")
    sub.add_argument("--prompt", required=True, type=_text, metavar="TEXT", help="what to answer")
    sub.add_argument("--raw", action="store_true", default=False, help="skip the chat template")
    _add_sampling_options(sub)
    _add_compile_options(sub)

    sub = command("perplexity", "Measure how well a bundle predicts a text.")
    sub.add_argument("bundle", type=Path, metavar="BUNDLE", help="from `llmc compile`")
    sub.add_argument("--text", required=True, type=Path, metavar="FILE", help="UTF-8 text")
    _add_scoring_options(sub)

    sub = command("tune", "Measure tile sizes on this machine, for later compiles to use.")
    sub.add_argument("model", metavar="MODEL", help=model)
    _add_tuning_options(sub)
    _add_compile_options(sub)

    sub = command("inspect", "Describe a bundle.")
    sub.add_argument("model", metavar="MODEL_OR_BUNDLE", help=f"a bundle, {model}")
    sub.add_argument("--json", action="store_true", default=False, help="print the manifest")
    _add_compile_options(sub)

    sub = command("targets", "List this machine's CPU and GPUs, and what can be compiled for.")
    sub.add_argument("--json", action="store_true", default=False, help="print one JSON object")
    return parser


def _add_compile_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("compiling").add_argument
    add("--quantization", metavar="Q", help="see `llmc targets` (default: the model's, or q4)")
    add(
        "--quantize-layers",
        action="append",
        metavar="PATTERN=Q",
        help="another scheme, or none, for the weights whose names match; may be repeated",
    )
    add("--target", metavar="T", help="a name from `llmc targets`, or a triple (default: host)")
    add("--cpu", metavar="C", help="an LLVM CPU name, or native (default: by --target)")
    add("--device", metavar="D", help="what runs the kernels (default: cpu)")
    add("--max-seq-len", type=_COUNT, metavar="N", help="longest sequence (default: the model's)")
    add(
        "--kv-dtype",
        metavar="{f16,f32,int8}",
        help="the cache's type (default: f16; f32 for q0f32; int8 for q4 where it suits)",
    )
    add(
        "--activations",
        choices=["f32", "f16", "fp8", "int8"],
        help="default: the fastest on the device",
    )
    add("--tuning", metavar="FILE", help="of `llmc tune`, or none (default: the cache's, if any)")


def _add_tuning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("measuring").add_argument
    seconds = _number(float, lambda s: 0 < s < math.inf, "a number of seconds above 0")
    limit = f"the time for all measurements (default: {DEFAULT_BUDGET})"
    add("--budget", type=seconds, default=DEFAULT_BUDGET, metavar="SECONDS", help=limit)
    _add_threads_option(add)


def _add_sampling_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("generating").add_argument
    temperature = _number(float, lambda t: 0 <= t < math.inf, "a number of 0 or more")
    top_k = _number(int, lambda k: 0 <= k < 2**31, "a whole number from 0 to 2^31 - 1")
    top_p = _number(float, lambda p: 0 < p <= 1, "a number above 0 and at most 1")
    seed = _number(int, lambda s: 0 <= s < 2**64, "a whole number from 0 to 2^64 - 1")
    add("--max-tokens", type=_COUNT, metavar="N", help=f"default: {DEFAULT_MAX_TOKENS}")
    add("--temperature", type=temperature, metavar="T", help="default: 0, the likeliest token")
    add("--top-k", type=top_k, metavar="K", help="sample among the K likeliest tokens; 0 is all")
    add("--top-p", type=top_p, metavar="P", help="sample among the likeliest that add up to P")
    add("--seed", type=seed, metavar="S", help="the same seed gives the same text")
    _add_loading_options(add)


def _add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    count = _number(int, lambda n: 1 < n < 2**31, "a whole number from 2 to 2^31 - 1")
    add("--against", type=Path, metavar="OTHER_BUNDLE", help="the reference for KL divergence")
    add(
        "--context", type=count, metavar="N", help=f"a window's tokens (default: {DEFAULT_CONTEXT})"
    )
    add("--max-tokens", type=count, metavar="N", help="the most to score (default: all)")
    add("--json", action="store_true", default=False, help="print one JSON object")
    _add_loading_options(add)


def _add_threads_option(add: Callable[..., object]) -> None:
    add("--threads", type=_COUNT, metavar="N", help="default: the cores this process may use")


def _add_loading_options(add: Callable[..., object]) -> None:
    _add_threads_option(add)
    add("--gpu", metavar="G", help="an index from `llmc targets`, or a part of the GPU's name")


def _number(
    kind: Callable[[str], float], valid: Callable[[float], bool], expected: str
) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not valid(value := kind(text)):
            raise argparse.ArgumentTypeError(f"expected {expected}, got {text}")
        return value

    return number


_COUNT = _number(int, lambda n: 0 < n < 2**31, "a whole number from 1 to 2^31 - 1")


def _text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise argparse.ArgumentTypeError("the text is not valid UTF-8") from error
    return text
