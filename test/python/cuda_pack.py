"""Packs bundles for CUDA, their inputs and their expected outputs, for a machine without LLVM.

Run the pack there with `python3 PACK/run`. Whatever has not changed since the last pack is taken
from a cache.
"""

import argparse
import functools
import hashlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import cuda_cases
import cuda_runner
import harness
import table_model

HERE = Path(__file__).resolve().parent
LIMIT = 50_000_000
# A device and the type of its products. The variant `cpu` is for testing the pack itself.
VARIANTS = {
    **{
        f"{architecture}-{products}": (f"cuda:{architecture}", products)
        for architecture in ("sm_80", "sm_89", "sm_90", "sm_90a")
        for products in ("f32", "f16")
    },
    "cpu": ("cpu", "f32"),
}
DEFAULT_VARIANTS = ["sm_80-f32", "sm_90-f32", "sm_90-f16", "sm_90a-f16"]
SAMPLER = "sampler"
TABLE_BUNDLES = ["matmul", "attention", "q4", "fp8"]
# What the expected values come from.
OP_SOURCES = [
    "cuda_cases.py",
    "cuda_pack.py",
    "expected.py",
    "op_suite.py",
    "oracles.py",
    "test_fusion.py",
    "test_ops_*.py",
]
MODEL_SOURCES = ["cuda_pack.py", "checkpoints.py", "oracles.py", "tiny_models.py"]


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def digest_files(files):
    return digest(*(hashlib.sha256(file.read_bytes()).digest() for file in files))


def save_array(path, array):
    """Keeps each row of a matrix once, as repeats lie too far apart for zip to see."""
    if array.ndim != 2 or not array.size:
        return np.savez_compressed(path, values=array)
    rows = array.view(f"V{array[0].nbytes}").ravel()
    _, first, order = np.unique(rows, return_index=True, return_inverse=True)
    return np.savez_compressed(path, values=array[first], order=order)


@functools.cache
def digest_sources(*patterns):
    return digest_files(file for pattern in patterns for file in sorted(HERE.glob(pattern)))


def write_archive(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for name, file in files.items():
            archive.write(file, name)


class Store:
    """Files that are named after what they were made from, so that none is ever out of date."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def make(self, name, write):
        """Has `write(path)` make the file or folder `name`, unless it is there."""
        path = self.folder / name
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.folder) as aside:
                write(Path(aside, name))
                Path(aside, name).replace(path)
        return path

    def remember(self, key, compute):
        path = self.make(f"{key}.json", lambda path: path.write_text(json.dumps(compute())))
        return json.loads(path.read_text())

    def add_array(self, array):
        array = harness.as_npy(array)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        content = hashlib.sha256(array.tobytes()).digest()
        name = digest(array.dtype, array.shape, content, digest_sources("cuda_pack.py"))
        return self.make(f"{name}.npz", lambda path: save_array(path, array)).name

    def add_files(self, folder, names):
        files = {name: folder / name for name in names}
        key = digest(names, digest_files(files.values()))
        return self.make(f"{key}.zip", lambda path: write_archive(path, files)).name


class Packer:
    def __init__(self, cache):
        self.store = Store(cache)
        self.optimizer = digest_files([harness.BIN / "llm-opt"])
        self.translator = digest_files([harness.BIN / "llm-translate"])
        # A schedule changes llm-translate too, but not what it makes of the same lowered IR.
        libraries = sorted((harness.BIN.parent / "lib").rglob("libLLM*.a"))
        libraries = [file for file in libraries if not file.stem.endswith("GPU")]
        self.emitter = digest_files(libraries) if libraries else self.translator

    def describe(self, expected):
        entry = {"kind": type(expected).__name__, "dtype": expected.dtype}
        entry["values"] = self.store.add_array(expected.values)
        if expected.magnitude is not None:
            # Dropping bits only tightens the bound, and the rest compresses well.
            bits = expected.magnitude.astype(np.float32).view(np.uint32) & np.uint32(0xFFF80000)
            entry["magnitude"] = self.store.add_array(bits.view(np.float32))
        return entry

    def op_calls(self, name):
        case = cuda_cases.OPS[name]
        return self.store.remember(
            digest(name, digest_sources(*OP_SOURCES)),
            lambda: [
                {
                    "inputs": [self.store.add_array(array) for array in trial.inputs],
                    "outputs": [self.describe(output) for output in trial.outputs],
                }
                for trial in case.trials(np.random.default_rng(0))
            ],
        )

    def model_folder(self, name):
        """Has the checkpoint, and its runs in runs.json."""

        def write(folder):
            runs = [
                {"flags": flags, "outputs": [self.describe(logits)]}
                for flags, logits in cuda_cases.MODELS[name].save(folder)
            ]
            (folder / "runs.json").write_text(json.dumps(runs))

        # The folder's name is in the IR, so a change to another case must leave it alone.
        model = cuda_cases.MODELS[name]
        key = digest(model, inspect.getsource(type(model)), digest_sources(*MODEL_SOURCES))
        # The compiler itself shares out the schemes of `q4`.
        return self.store.make(digest(key, self.optimizer) if model.scheme == "q4" else key, write)

    def compile(self, source, device, passes, with_cubins):
        """The names of the archives that make up the bundle."""

        def emit(lowered):
            with tempfile.TemporaryDirectory() as scratch:
                bundle = Path(scratch, "bundle")
                names = harness.emit_bundle(lowered, bundle, cubins=with_cubins).manifest["files"]
                weights = [name for name in names if name.endswith(".safetensors")]
                code = [name for name in names if name not in [*weights, "model.o", "model.h"]]
                return [self.store.add_files(bundle, part) for part in (code, weights)]

        def lower():
            lowered = harness.lower_mlir(source, cpu="x86-64-v2", device=device, passes=passes)
            key = digest(lowered, with_cubins, self.emitter)
            return self.store.remember(key, lambda: emit(lowered))

        key = digest(source, device, passes, with_cubins, self.optimizer, self.translator)
        return self.store.remember(key, lower)

    def plan_sampler(self, device):
        """The device must choose the tokens that the runtime does on the CPU."""
        key = digest(digest_files([HERE / "table_model.py"]))
        source = table_model.save(self.store.make(key, Path.mkdir))

        def generate():
            with tempfile.TemporaryDirectory() as scratch:
                bundle = harness.compile_mlir(source, Path(scratch, "bundle"))
                for settings in ["", *table_model.SETTINGS[-2:]]:
                    flags = table_model.generating(*settings.split(), "--seed", 1)
                    yield flags, bundle.run(*flags).stdout

        job = {"generations": self.store.remember(key, lambda: list(generate()))}
        return job, (source, device, [])

    def plan(self, stage, name, variant):
        """A job without its bundle, and what to compile; or nothing if there is no such job."""
        device, products = VARIANTS[variant]
        if stage == "ops":
            found = cuda_cases.with_products(cuda_cases.OPS[name], products)
            if not found:
                return None
            job = {"calls": self.op_calls(name), "precision": found[1]}
            source = f"{getattr(found[0], 'prelude', '')}func.func @f{found[0].source}"
            return job, (source, device, [])
        if name == SAMPLER:
            return self.plan_sampler(device) if products == "f32" else None
        model, folder = cuda_cases.MODELS[name], self.model_folder(name)
        options, precision = model.options(products)
        job = {"runs": json.loads((folder / "runs.json").read_text()), "precision": precision}
        flag = harness.quantize_flag(model.scheme, **options)
        return job, (import_model(folder), device, [flag])

    def jobs(self, stages, variants, only="", all_cubins=False):
        """A job that does not compile has an `error` in place of its `bundle`. Unless
        `all_cubins`, most bundles leave their PTX to the GPU's driver, which saves time here."""
        cases = {"ops": cuda_cases.OPS, "models": [*cuda_cases.MODELS, SAMPLER]}
        planned = []
        for stage, names in cases.items():
            for name, variant in ((name, variant) for name in names for variant in variants):
                title, sanitized = f"{stage}/{name}/{variant}", name in cuda_cases.SANITIZED
                wanted = stage in stages or (sanitized and "sanitizer" in stages)
                if wanted and re.search(only, title) and (found := self.plan(stage, name, variant)):
                    job = {"name": title, "stage": stage, "sanitized": sanitized}
                    planned.append((job | found[0], found[1]))

        def finish(job, what):
            try:
                return job | {"bundle": self.compile(*what, all_cubins or job["sanitized"])}
            except AssertionError as error:
                return job | {"error": f"does not compile: {error}"}

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda pair: finish(*pair), planned))


@functools.cache
def import_model(folder):
    return harness.tool("llm-translate", "--import-model", folder).stdout


def write_pack(folder, jobs, cache):
    (folder / "data").mkdir(parents=True)
    index = json.dumps(jobs)
    (folder / cuda_runner.INDEX).write_text(index)
    for name in set(re.findall(r"\b\w{20}\.(?:npz|zip)\b", index)):
        shutil.copy(cache / name, folder / "data")
    shutil.copy(harness.BIN / "llm-run", folder)
    shutil.copy(HERE / "expected.py", folder)
    shutil.copy(HERE / "cuda_runner.py", folder / "run")


def add_table(archive, packer, bundles):
    bench = harness.ROOT / "bench"
    scripts = sorted(bench.glob("cuda_*.py"))
    key = digest(digest_files(scripts), packer.optimizer, packer.translator)
    command = [sys.executable, bench / "cuda_table.py", "compile"]

    def compile_one(name):
        def write(path):
            harness.run([*command, path, name], env=harness.LLMC_ENV, timeout=600)

        return packer.store.make(digest(key, name), write)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = list(pool.map(compile_one, bundles))
    files = {file.relative_to(part): file for part in parts for file in part.rglob("*")}
    write_archive(archive, files | {script.name: script for script in scripts})


def parse(arguments):
    parser = argparse.ArgumentParser(prog="bench/cuda-pack", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write; an older pack is replaced")
    cuda_runner.add_filters(parser)
    parser.add_argument(
        "--variants", nargs="+", choices=VARIANTS, default=DEFAULT_VARIANTS, metavar="VARIANT",
        help=f"of {', '.join(VARIANTS)}; the default is {' '.join(DEFAULT_VARIANTS)}",
    )  # fmt: skip
    parser.add_argument(
        "--table", nargs="+", choices=TABLE_BUNDLES, default=TABLE_BUNDLES, metavar="BUNDLE",
        help=f"the table's bundles, of {', '.join(TABLE_BUNDLES)}; the default is all",
    )  # fmt: skip
    parser.add_argument("--cache", type=Path, default=harness.CACHE / "cuda-pack")
    return parser.parse_args(arguments)


def main(arguments=None):
    options = parse(arguments)
    folder = options.folder.resolve()
    if folder.exists() and not (folder / cuda_runner.INDEX).exists():
        sys.exit(f"error: {folder} exists and is not a pack")
    packer = Packer(options.cache.resolve())
    jobs = packer.jobs(options.stages, options.variants, options.only)
    if not jobs and "table" not in options.stages:
        sys.exit(f"error: no case matches '{options.only}'")

    errors = [f"{job['name']} {job['error']}" for job in jobs if "error" in job]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as aside:
        new = Path(aside, "new")
        write_pack(new, jobs, options.cache)
        if "table" in options.stages:
            try:
                add_table(new / cuda_runner.TABLE, packer, options.table)
            except AssertionError as error:
                errors.append(f"the table does not compile: {error}")
        if folder.exists():
            folder.rename(Path(aside, "old"))
        new.rename(folder)

    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    print(f"{folder}: {len(jobs)} cases, {size / 1e6:.1f} MB")
    if size > LIMIT:
        errors.append(f"the pack is larger than {LIMIT // 10**6} MB")
    for error in errors:
        print(f"error: {error[:1000]}", file=sys.stderr)
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())
