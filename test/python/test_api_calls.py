"""Calling compiled functions from Python."""

import gc
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import harness
import llm_dialect as llm

CACHE = "!llm.kv_cache<1x8xf32, page_size = 4>"
SOURCE = f"""
!rows = tensor<?x4xf32>
!square = tensor<64x64xf32>
func.func @add(%a: !rows, %b: !rows) -> !rows {{
  %sum = arith.addf %a, %b : !rows
  return %sum : !rows
}}
func.func @aliases(%a: !rows) -> (!rows, !rows, !rows, tensor<2xi32>) {{
  %sum = arith.addf %a, %a : !rows
  %constant = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %a, %sum, %sum, %constant : !rows, !rows, !rows, tensor<2xi32>
}}
func.func @scalars(%a: i8, %b: f32) -> f32 {{
  %wide = arith.sitofp %a : i8 to f32
  %sum = arith.addf %wide, %b : f32
  return %sum : f32
}}
func.func @double(%a: tensor<?xbf16>) -> tensor<?xbf16> {{
  %sum = arith.addf %a, %a : tensor<?xbf16>
  return %sum : tensor<?xbf16>
}}
func.func @copy_pages(%cache: {CACHE}, %from: tensor<1xi32>, %to: tensor<1xi32>) -> {CACHE} {{
  %new = llm.kv_copy_pages %cache, %from, %to : {CACHE}, tensor<1xi32>
  return %new : {CACHE}
}}
func.func @repeat(%x: !square, %count: i64) -> !square {{
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %last = scf.for %i = %zero to %count step %one iter_args(%y = %x) -> !square : i64 {{
    %next = math.sin %y : !square
    scf.yield %next : !square
  }}
  return %last : !square
}}
""" + "".join(
    f"func.func @same_{name}(%x: tensor<3x{name}>) -> tensor<3x{name}> "
    f"{{ return %x : tensor<3x{name}> }}\n"
    for name in harness.DTYPES
)
SQUARE = np.ones((64, 64), np.float32)


@pytest.fixture(scope="module")
def bundle():
    return llm.Module.parse(SOURCE).compile()


@pytest.mark.parametrize("name", harness.DTYPES)
def test_every_element_type(name, bundle):
    array = np.array([1, 2, 4]).astype(harness.DTYPES[name])
    result = bundle[f"same_{name}"](array)
    assert (result.dtype, result.tobytes()) == (array.dtype, array.tobytes())


def test_dlpack_arrays(bundle):
    a = torch.arange(12.0).view(3, 4)
    assert torch.equal(torch.from_dlpack(bundle["add"](a[1:], a[:2])), a[1:] + a[:2])
    doubled = bundle["double"](torch.tensor([1.5, -3], dtype=torch.bfloat16))
    assert (doubled.dtype, doubled.tolist()) == (ml_dtypes.bfloat16, [3, -6])
    read_only = np.frombuffer(a.numpy().tobytes(), np.float32).reshape(3, 4)
    np.testing.assert_array_equal(bundle["add"](read_only, a), 2 * read_only)


def test_scalars(bundle):
    assert bundle["scalars"](-3, 0.5) == bundle["scalars"](np.int8(-3), np.float32(0.5)) == -2.5
    for number in (200, 1.5, float("nan")):
        with pytest.raises(llm.Error, match="cannot hold"):
            bundle["scalars"](number, 0)


def test_a_cache_is_updated_in_the_callers_memory(bundle):
    cache = np.arange(128, dtype=np.float32).reshape(2, 1, 2, 32)
    pages = np.int32([1]), np.int32([0])
    result = bundle["copy_pages"](cache, *pages)
    assert np.shares_memory(result, cache)
    np.testing.assert_array_equal(cache.ravel(), np.tile(np.arange(64, 128), 2))
    cache.flags.writeable = False
    with pytest.raises(llm.Error, match="read-only"):
        bundle["copy_pages"](cache, *pages)


def test_results_outlive_later_calls_and_their_bundle(bundle, rng):
    add = llm.Bundle(bundle.folder)["add"]
    kept = []
    for rows in rng.choice([0, 1, 1000, 1024, 5000, 40_000], 200):
        a = rng.standard_normal((rows, 4), np.float32)
        kept.append((add(add(a, a), a), a + a + a))
        if rng.random() < 0.7:
            np.testing.assert_array_equal(*kept.pop(rng.integers(len(kept))))
    del add
    gc.collect()
    for result, expected in kept:
        np.testing.assert_array_equal(result, expected)


def test_a_large_result_stays_where_the_code_wrote_it(bundle):
    """Only then does a dropped result give its place in the runtime's arena to the next."""
    add, a = llm.Bundle(bundle.folder)["add"], np.ones((4096, 4), np.float32)
    first, second = add(a, a), add(a, a)
    address = first.ctypes.data
    assert second.ctypes.data == address + a.nbytes
    del first
    assert add(a, a).ctypes.data == address


def test_results_share_no_memory(bundle):
    a = np.ones((4096, 4), np.float32)
    for result in bundle["aliases"](a):
        assert result.min() > 0
        result[...] = 0
    assert a.min() == 1
    assert bundle["aliases"](a)[3].tolist() == [1, 2]


ROWS = np.ones((3, 4), np.float32)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([ROWS], r"2 input\(s\), not 1"),
        ([ROWS, np.float64(ROWS)], r"input 1 of 'add' must be an array of f32.*float64"),
        ([ROWS, ROWS.astype(">f4")], "input 1"),
        ([ROWS, ROWS.tolist()], r"\(list\) cannot be shared"),
        ([ROWS, None], "input 1"),
        ([ROWS, np.asfortranarray(ROWS)], "not contiguous"),
        ([ROWS, ROWS[::-1]], "not contiguous"),
        ([ROWS, np.zeros(49, np.uint8)[1:].view(np.float32).reshape(3, 4)], "not aligned"),
        ([ROWS, ROWS.reshape(4, 3)], r"f32\[\?, 4\], not f32\[4, 3\]"),
        ([ROWS, np.ones([1] * 9, np.float32)], "too many axes"),
        ([ROWS, ROWS[:2]], "size"),
    ],
)
def test_bad_inputs(inputs, message, bundle):
    with pytest.raises(llm.Error, match=message):
        bundle["add"](*inputs)


def test_unknown_function(bundle):
    assert ("add" in bundle, "sub" in bundle) == (True, False)
    with pytest.raises(llm.Error, match=r"no function 'sub'.*add"):
        bundle["sub"]


def test_threads_take_turns(bundle):
    def is_right(value):
        a = np.full((value, 4), value, np.float32)
        return np.array_equal(bundle["add"](a, a), 2 * a)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(500, 1500)))


def test_ctrl_c_stops_a_call(bundle, ctrl_c):
    repeat = bundle["repeat"]
    with ctrl_c():
        repeat(SQUARE, 50_000_000)
    np.testing.assert_allclose(repeat(SQUARE, 2), np.sin(np.sin(SQUARE)), rtol=1e-5)


def test_a_signal_handler_cannot_enter_a_running_bundle(bundle):
    repeat = bundle["repeat"]
    previous = signal.signal(signal.SIGALRM, lambda *_: repeat(SQUARE, 1))
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(llm.Error, match="in use"):
        repeat(SQUARE, 50_000_000)
    signal.signal(signal.SIGALRM, previous)


def test_python_exits_while_a_daemon_thread_is_in_a_call(bundle):
    script = """
import sys, threading, time, numpy as np, llm_dialect as llm
repeat = llm.Bundle(sys.argv[1])["repeat"]
threading.Thread(target=repeat, args=[np.ones((64, 64), "f"), 1 << 40], daemon=True).start()

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

time.sleep(0.1)
slow = SlowExit()
"""
    result = harness.run([sys.executable, "-c", script, bundle.folder], env=harness.LLMC_ENV)
    assert result.stderr == ""


def test_a_folder_is_compiled_again_while_in_use(tmp_path):
    def compile_constant(value):
        body = f"%c = arith.constant {value} : i32\nreturn %c : i32"
        return llm.Module.parse(f"func.func @f() -> i32 {{ {body} }}").compile(tmp_path / "out")

    first = compile_constant(1)["f"]
    unloaded = llm.Bundle(tmp_path / "out")
    assert (compile_constant(2)["f"](), first()) == (2, 1)
    with pytest.raises(llm.Error, match="compiled again"):
        unloaded["f"]


def test_a_function_on_a_gpu(tmp_path):
    """The driver reads its environment once, so this takes a process of its own."""
    b = llm.Builder()
    (x,) = b.function("f", "tensor<?xf32>")
    b.returns(b.op("arith.mulf", x, x))
    b.finish().compile(tmp_path / "out", llm.Options(device="vulkan"))
    script = (
        "import sys, numpy as np, llm_dialect as llm; f = llm.Bundle(sys.argv[1])['f'];"
        "np.save(sys.argv[2], [f(np.arange(5000, dtype='f') + i) for i in range(2)])"
    )
    command = [sys.executable, "-c", script, tmp_path / "out", tmp_path / "y.npy"]
    harness.run(command, env=harness.LLMC_ENV | harness.gpu_env())
    expected = np.add.outer(np.arange(2), np.arange(5000)).astype(np.float32) ** 2
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)
