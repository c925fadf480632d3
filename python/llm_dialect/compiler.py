"""Compiles a checkpoint into a bundle."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from llm_dialect import native, tuning_file
from llm_dialect.pickled import importable
from llm_dialect.support import Error, StrPath, note

PIPELINES = {
    "cpu": "llm-lower-to-cpu",
    "vulkan": "llm-lower-to-spirv",
    "metal": "llm-lower-to-spirv",
    "opencl": "llm-lower-to-opencl",
    "cuda": "llm-lower-to-nvvm",
    "nvidia/nvidia-h100": "llm-lower-to-nvvm",
}
KV_DTYPES = ["f16", "f32", "int8"]


@dataclass(frozen=True)
class Options:
    """How to compile. `None` leaves the choice to the compiler."""

    quantization: str | None = None
    target: str = "host"
    cpu: str | None = None
    device: str = "cpu"
    max_seq_len: int | None = None
    kv_dtype: str | None = None
    activations: str | None = None
    no_weights: bool = False
    quantize_layers: Sequence[str] = ()
    tuning: StrPath | None = None

    def __post_init__(self) -> None:
        # These checks come before a download that may take an hour.
        _require("device", self.device_kind, list(PIPELINES))
        _require("kv-dtype", self.kv_dtype, KV_DTYPES)
        if self.quantization is not None:
            _require("quantization", self.quantization, _schemes())
        for rule in self.quantize_layers:
            if not re.fullmatch(r"[\w.*?/-]+=\w+", rule, re.ASCII):
                raise Error(f"--quantize-layers {rule!r} is not PATTERN=Q, as in '*.mlp.*=q8_0'")
            _require("quantize-layers", rule.partition("=")[2], [*_schemes(), "none"])
        # MLIR splits pass options at spaces, and gives quotes and braces a meaning.
        for name in ("target", "cpu", "device", "activations"):
            value = getattr(self, name)
            if value is not None and not re.fullmatch(r"[\w.+:=/-]+", value, re.ASCII):
                raise Error(f"--{name} {value!r} is not a valid name")
        if self.tuning not in (None, "none") and self.device != "cpu":
            raise Error(f"--tuning is for --device cpu, not {self.device}")
        if self.device != self.device_kind:
            native.run("llm-opt", _pipeline([_pass("llm-detect-target", device=self.device)]))

    @property
    def device_kind(self) -> str:
        """The device without the suffixes that change its features and limits."""
        return self.device.partition(":")[0]

    def find_tuning(self) -> Path | None:
        """The tuning file that compiling reads."""
        if self.tuning == "none" or self.device != "cpu":
            return None
        file = Path(self.tuning or tuning_file.default()).absolute()
        return file if self.tuning or file.exists() else None

    def passes(self) -> list[str]:
        """The steps of the pipeline, in the syntax of --pass-pipeline."""
        lower, tuning = PIPELINES[self.device_kind], self.find_tuning()
        return [
            _pass("llm-detect-target", target=self.target, cpu=self.cpu, device=self.device),
            _pass(
                "llm-quantize-weights",
                scheme=self.quantization,
                layers=",".join(self.quantize_layers),
                activations=self.activations,
                kv_dtype=self.kv_dtype,
            ),
            _pass(lower, tuning=_quote(tuning)) if tuning else lower,
        ]


def compile_checkpoint(
    checkpoint: Path, bundle: Path, options: Options, dump_ir: Path | None = None
) -> None:
    """Replaces `bundle` only once the new one is complete."""
    with nullcontext(checkpoint) if options.no_weights else importable(checkpoint) as source:
        _compile(source, bundle, options, dump_ir)


def _compile(checkpoint: Path, bundle: Path, options: Options, dump_ir: Path | None) -> None:
    scheme = f" with {options.quantization}" if options.quantization else ""
    note(f"Compiling for {options.target} ({options.device}){scheme}")
    weights = ["--no-weights"] if options.no_weights else []
    length = [] if options.max_seq_len is None else [f"--max-seq-len={options.max_seq_len}"]
    source = str(checkpoint.absolute())
    module = native.run("llm-translate", "--import-model", source, *length, *weights, "-o", "-")
    brief = ["--mlir-print-op-on-diagnostic=false", "--mlir-diagnostic-verbosity-level=warnings"]
    # The tools verify what they read. To do so after every pass would take a tenth of the time.
    debugging = f"--dump-ir={dump_ir}" if dump_ir else "--verify-each=false"
    flags = [*brief, debugging, "--emit-bytecode", _pipeline(options.passes())]
    with native.stream("llm-opt", *flags, stdin=module) as output:
        lowered = output.read()
    emit_bundle(lowered, bundle, weights=not options.no_weights)


def emit_bundle(module: bytes, bundle: Path, *, weights: bool) -> None:
    """Writes a lowered module, given as bytecode."""
    flag = "--progress" if weights else "--no-weights"
    emit = ["--emit-bundle", "-", flag, "-o", str(bundle.absolute())]
    with native.stream("llm-translate", *emit, stdin=module) as lines:
        if weights:
            _show_progress(lines)


def _show_progress(lines: Iterable[bytes]) -> None:
    # The tool is already running while this loads.
    from tqdm import tqdm

    with tqdm(desc="Writing weights", unit="B", unit_scale=True, leave=False, disable=None) as bar:
        for line in lines:
            _, done, total = line.split()
            bar.total = int(total)
            bar.update(int(done) - bar.n)


def _schemes() -> list[str]:
    return list(native.describe_host()["schemes"])


def _require(option: str, value: str | None, supported: list[str]) -> None:
    if value is not None and value not in supported:
        raise Error(f"--{option} {value} is not supported; choose from {', '.join(supported)}")


def _pass(name: str, **options: str | None) -> str:
    words = (f"{key.replace('_', '-')}={value}" for key, value in options.items() if value)
    return f"{name}{{{' '.join(words)}}}"


def _quote(file: Path) -> str:
    # MLIR has no escapes, and matches braces even inside quotes.
    quote = "'" if '"' in str(file) else '"'
    if {quote, "{", "}"} & set(str(file)):
        raise Error(f"{file}: a pass cannot take a path with braces, or with both kinds of quotes")
    return f"{quote}{file}{quote}"


def _pipeline(passes: list[str]) -> str:
    return f"--pass-pipeline=builtin.module({','.join(passes)})"
