"""The llmc command."""

import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from llm_dialect import checkpoint, native
from llm_dialect.arguments import DEFAULT_MAX_TOKENS, make_parser
from llm_dialect.bundle import Bundle, is_bundle
from llm_dialect.cache import cached_bundle, prefetch_key
from llm_dialect.compiler import Options, compile_checkpoint
from llm_dialect.support import Error, note


def main() -> int:
    args = make_parser().parse_args()
    commands = {
        "compile": _compile,
        "run": _run,
        "perplexity": _perplexity,
        "tune": _tune,
        "inspect": _inspect,
        "targets": _targets,
    }
    # Unwinding stops the native tool, which the default action would leave running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        commands[args.command](args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        note(f"llmc: error: {error}".rstrip())
        return 1
    return 0


def _compile(args: Namespace) -> None:
    options = Options(**_given(args, Options.__annotations__))
    folder = checkpoint.locate(args.model, weights=not options.no_weights)
    compile_checkpoint(folder, Path(args.output), options, getattr(args, "dump_ir", None))
    note(f"Wrote {args.output}")


def _run(args: Namespace) -> None:
    if not is_bundle(Path(args.model)):
        prefetch_key()
    from llm_dialect.model import Model, Sampling
    from llm_dialect.tokenizer import Tokenizer

    folder, options = _locate(args)
    if options and folder.is_file():
        # Compiling is what takes the tokenizer out of a GGUF file.
        folder, options = cached_bundle(folder, options), None
        if not (folder / "tokenizer.json").exists():
            raise Error(f"{args.model} has no supported tokenizer, which is needed to run on text")
    tokenizer = Tokenizer(folder)
    raw = args.raw or not tokenizer.has_template
    prompt = tokenizer.encode(args.prompt) if raw else tokenizer.encode_chat(args.prompt)
    if not prompt:
        raise Error("--prompt is empty, and this model has no start token to continue from")
    bundle = _open(folder, options, **_given(args, ["threads", "gpu"]))
    model = Model(bundle, tokenizer=tokenizer)
    sequence = model.sequence(prompt)
    answer = sequence.sample(**_given(args, Sampling.__annotations__))
    for text in model.decode_answer(prompt, answer, raw=raw):
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    print(flush=True)
    if "max_tokens" not in args and len(sequence) - len(prompt) == DEFAULT_MAX_TOKENS:
        note(f"Stopped after {DEFAULT_MAX_TOKENS} tokens; --max-tokens allows more")
    elif len(sequence) > model.max_seq_len:
        note(f"Stopped because the context of {model.max_seq_len} tokens is full")


def _perplexity(args: Namespace) -> None:
    from llm_dialect.perplexity import measure

    options = _given(args, ["against", "context", "max_tokens", "threads", "gpu"])
    figures = measure(args.bundle, args.text, **options)
    facts = {"Tokens": figures["tokens"], "Perplexity": f"{figures['perplexity']:.4f}"}
    if "against" in args:
        facts |= {
            "Reference perplexity": f"{figures['reference_perplexity']:.4f}",
            "KL divergence": "{kl_divergence:.6f} +- {kl_standard_error:.6f}".format_map(figures),
            "Top-1 agreement": f"{figures['top1_agreement']:.2%}",
        }
    print(json.dumps(figures, indent=2) if args.json else _table(facts))


def _tune(args: Namespace) -> None:
    from llm_dialect.tune import choose_file, tune

    options = Options(**_given(args, Options.__annotations__))
    file = choose_file(options)
    folder = checkpoint.locate(args.model, weights=False)
    note(f"Measuring for about {args.budget:g} s, into {file}")
    for op, choice in tune(folder, options, args.budget, **_given(args, ["threads"])):
        name = op["weight"] if op["op"] == "matmul" else f"{op['heads']} heads, {op['cache']}"
        outcome = "stays"
        if choice:
            gains = ", ".join(f"{load} {ratio:.2f}x" for load, ratio in choice.speedups.items())
            outcome = f"-> {choice.tiles} ({gains})"
        print(f"{op['op']} {name}: {op['tiles']} {outcome}", flush=True)


def _inspect(args: Namespace) -> None:
    bundle = _open(*_locate(args))
    facts = bundle.describe()
    print(json.dumps(bundle.manifest, indent=2) if args.json else _table(facts))


def _targets(args: Namespace) -> None:
    host = native.describe_host() | native.find_gpus()
    facts = {
        "Host": f"{host['triple']} ({host['cpu']})",
        "CPU features": host["features"],
        "--target": host["targets"],
        "--device": host["devices"],
        "--quantization": host["schemes"],
    }
    for gpu in host["gpus"]:
        size = f"{gpu['memory_bytes'] / 2**30:.1f} GiB"
        about = f"{gpu['name']} ({gpu['type']}, {size}; {gpu['driver']})"
        facts[f"{gpu['kind']} {gpu['index']}"] = [about, *gpu["features"]]
    facts |= {kind: f"none: {reason}" for kind, reason in host["unavailable"].items()}
    print(json.dumps(host, indent=2) if args.json else _table(facts))


def _locate(args: Namespace) -> tuple[Path, Options | None]:
    """A bundle's folder, or a checkpoint's with the options to compile it with."""
    given = _given(args, Options.__annotations__)
    if not is_bundle(Path(args.model)):
        options = Options(**given)
        return checkpoint.locate(args.model), options
    if given:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise Error(f"{flags} cannot change {args.model}, which is already compiled")
    return Path(args.model), None


def _open(folder: Path, options: Options | None, **loading: Any) -> Bundle:
    return Bundle(cached_bundle(folder, options) if options else folder, **loading)


def _given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if name in args}


def _table(facts: Mapping[str, object]) -> str:
    width = max(map(len, facts))
    return "\n".join(
        f"{label:{width}}  {' '.join(map(str, value)) if isinstance(value, list) else value}"
        for label, value in facts.items()
    )
