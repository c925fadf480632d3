"""Whatever happens to a compile, its folder holds a whole bundle: the old one or the new."""

import itertools
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensor_files
from emitting import IDENTITY, contents, emit, lower, stored
from harness import BIN, Bundle, run

# Runs a command with the folder $1 copied onto a disk of $2 bytes, and copies it back.
ON_A_SMALL_DISK = """
folder=$1 size=$2; shift 2
cp -a "$folder" "$folder.copy"
mount -t tmpfs -o size=$size none "$folder" && cp -a "$folder.copy/." "$folder" || exit 99
"$@"; status=$?
rm -r "$folder.copy" && cp -a "$folder" "$folder.copy" && umount "$folder" || exit 99
rm -r "$folder" && mv "$folder.copy" "$folder"
exit $status
"""


def test_failure_leaves_the_old_bundle(tmp_path):
    file, folder = tmp_path / "w.safetensors", tmp_path / "out" / "bundle"
    emit(lower(IDENTITY), folder)
    before = contents(folder.parent)
    emit(lower(stored(file, np.full(4, np.nan, np.float32))), folder, status=1)
    assert contents(folder.parent) == before
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGTERM])
def test_kill_leaves_the_old_bundle(cause, tmp_path):
    folder, source = tmp_path / "out" / "bundle", tmp_path / "lowered.mlir"
    identity = lower(IDENTITY)
    emit(identity, folder)
    before = contents(folder)
    # A sparse file of 4 GB: far more than is copied before the signal arrives.
    file, count = tmp_path / "w.safetensors", 32768 * 32768
    header = {"w": {"dtype": "F32", "shape": [32768, 32768], "data_offsets": [0, 4 * count]}}
    with file.open("wb") as stream:
        stream.truncate(stream.write(tensor_files.pack(header)) + 4 * count)
    result = "tensor<32768x32768xf32>"
    body = f'%w = llm.weight "{file}" "w" : {result} return %w : {result}'
    source.write_text(lower(f"func.func @f() -> {result} {{ {body} }}"))

    command = [BIN / "llm-translate", "--emit-bundle", source, "--progress", "-o", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(cause)
        process.stdout.read()
    assert process.returncode == -cause
    assert contents(folder) == before
    emit(identity, folder)
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("limit", ["disk", "file size"])
def test_lack_of_room_leaves_the_old_bundle(limit, tmp_path):
    folder, values = tmp_path / "out" / "bundle", np.arange(50_000, dtype=np.float32)
    emit(lower(IDENTITY), folder)
    before, page = contents(folder), os.sysconf("SC_PAGE_SIZE")
    used = sum(-(-len(data) // page) * page for data in before.values())
    lowered = lower(stored(tmp_path / "w.safetensors", values))
    on_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_A_SMALL_DISK, "sh"]
    if limit == "disk" and subprocess.call([*on_disk, folder.parent, str(used), "true"]):
        pytest.skip("this kernel lets no test mount a file system of its own")

    def attempt(room, status, *flags):
        command = [BIN / "llm-translate", "--emit-bundle", "-", "-o", folder, *flags]
        disk, size = [*on_disk, folder.parent, used + room], ["prlimit", f"--fsize={room}"]
        return run((disk if limit == "disk" else size) + command, stdin=lowered, status=status)

    cause = "No space left on device" if limit == "disk" else "File too large"
    for room, file in [(0, "model.o"), (page, "model.so"), (values.nbytes, "weights.safetensors")]:
        # The weights are written first.
        flags = ["--no-weights"] if file.startswith("model") else []
        assert f"{file}': {cause}" in attempt(room, 1, *flags).stderr
        assert contents(folder) == before
        assert list(folder.parent.iterdir()) == [folder]
    attempt(4 * values.nbytes, 0)
    np.testing.assert_array_equal(Bundle(folder).call("f"), values)


def test_compiles_into_one_folder_leave_one_of_their_bundles(tmp_path):
    with_weights = lower(stored(tmp_path / "w.safetensors", np.ones(4, np.float32)))
    jobs = [(with_weights,), (lower(IDENTITY), "--no-weights")]
    folder = tmp_path / "out" / "bundle"

    def compile_one(job):
        emit(job[0], folder, *job[1:])

    emit(with_weights, folder)
    (folder / "notes.txt").write_text("mine")
    alone = []
    for job in jobs:
        compile_one(job)
        alone.append(contents(folder))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(compile_one, itertools.islice(itertools.cycle(jobs), 16)))
    assert contents(folder) in alone
    assert list(folder.parent.iterdir()) == [folder]


def test_replacing_keeps_what_the_user_added(tmp_path):
    folder, link = tmp_path / "bundle", tmp_path / "link"
    with_weights = lower(stored(tmp_path / "w.safetensors", np.ones(4, np.float32)))
    emit(with_weights, folder)
    (folder / "notes").mkdir()
    added = {"notes/a.txt": b"mine", "tokenizer.json": b"{}"}
    for name, data in added.items():
        (folder / name).write_bytes(data)
    link.symlink_to(folder)
    emit(lower(IDENTITY), f"{link}/", "--no-weights")
    after = contents(folder)
    assert link.is_symlink()
    assert set(after) == {"manifest.json", "model.h", "model.o", "model.so", *added}
    assert added.items() <= after.items()

    (folder / "weights.safetensors").write_text("mine too")
    assert "would overwrite this file" in emit(with_weights, folder, status=1).stderr
    assert (folder / "weights.safetensors").read_text() == "mine too"


def test_other_folders_and_files_are_not_replaced(tmp_path):
    lowered, file = lower(IDENTITY), tmp_path / "manifest.json"
    file.write_text('{"name": "a web app", "files": ["manifest.json"]}')
    before = contents(tmp_path)
    assert "neither empty nor a bundle" in emit(lowered, tmp_path, status=1).stderr
    assert "Not a directory" in emit(lowered, file, status=1).stderr
    assert contents(tmp_path) == before
    (tmp_path / "empty").mkdir()
    emit(lowered, tmp_path / "empty")
    assert Bundle(tmp_path / "empty").manifest["functions"][0]["symbol"] == "llm_entry_f"
