"""The PTX interpreter's control flow, asynchronous copies and matrix instructions."""

import ml_dtypes
import numpy as np
import pytest

import ptx

FACTORS = {"f16": np.float16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def test_paths_join_for_collectives(tmp_path):
    body = """
      mov.u32 %r0, 0; mov.u32 %r1, %t;
    loop:
      setp.ne.u32 %p0, %r1, 0;
      @%p0 bra step;
      shfl.sync.bfly.b32 %r1, %r0, 5, 31, -1;
      shfl.sync.up.b32 %r2, %r0, 3, 0x1800, -1;
      redux.sync.add.u32 %r3, %r0, -1;
      setp.gt.u32 %p1, %r0, 10;
      vote.sync.ballot.b32 %r4, !%p1, -1;
      mad.wide.u32 %a0, %t, 16, %a0;
      st.global.v4.b32 [%a0], {%r1, %r2, %r3, %r4};
      ret;
    step:
      add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1;
      bra loop;"""
    [result] = ptx.run(tmp_path, body, np.zeros((32, 4), np.uint32))
    lane = np.arange(32)
    sums = lane.cumsum()
    up = np.where(lane % 8 < 3, lane, lane - 3)
    expected = np.broadcast_arrays(sums[lane ^ 5], sums[up], sums.sum(), 0b11111)
    np.testing.assert_array_equal(result.T, expected)


def test_named_barrier_and_atomics(tmp_path):
    body = """
      and.b32 %r0, %t, 31; mad.lo.u32 %r1, %r0, 4, %s;
      setp.lt.u32 %p0, %t, 32; setp.ge.u32 %p1, %t, 64;
      @%p1 ret;
      @%p0 st.shared.u32 [%r1], %i;
      @%p0 bar.arrive 3, 64;
      @%p0 ret;
      bar.sync 3, 64;
      ld.shared.u32 %r2, [%r1];
      red.global.add.u32 [%a0], %r2;
      atom.global.max.s32 %r3, [%a0+4], %r2;"""
    [result] = ptx.run(tmp_path, body, np.zeros(2, np.int32), blocks=8, threads=96, shared=128)
    written = np.arange(8 * 96).reshape(8, 96)[:, :32]
    assert result.tolist() == [written.sum(), written.max()]


def test_copy_lands_only_at_its_wait(tmp_path):
    body = """
      mad.lo.u32 %s, %t, 32, %s; mad.wide.u32 %a0, %t, 16, %a0; mad.wide.u32 %a1, %t, 16, %a1;
      st.shared.f32 [%s+16], 0f00000000;
      cp.async.cg.shared.global.L2::128B [%s], [%a0], 16, 8;
      cp.async.commit_group;
      cp.async.ca.shared.global [%s+16], [%a0], 4;
      cp.async.commit_group;
      cp.async.wait_group 1;
      ld.shared.v2.b32 {%r0, %r1}, [%s]; ld.shared.b32 %r1, [%s+8]; ld.shared.b32 %r2, [%s+16];
      cp.async.wait_all;
      ld.shared.b32 %r3, [%s+16];
      st.global.v4.b32 [%a1], {%r0, %r1, %r2, %r3};"""
    source = np.arange(1, 129, dtype=np.float32).reshape(32, 4)
    _, result = ptx.run(tmp_path, body, source, np.zeros_like(source), shared=1024)
    expected = np.broadcast_arrays(source[:, 0], 0, np.nan, source[:, 0])
    np.testing.assert_array_equal(result.T, expected)


@pytest.mark.parametrize(
    "arrive",
    [
        "cp.async.mbarrier.arrive.noinc.shared.b64 [%s+256];",
        "cp.async.mbarrier.arrive.shared.b64 [%s+256]; mbarrier.arrive.shared.b64 _, [%s+256];",
    ],
    ids=["noinc", "inc"],
)
def test_copies_arrive_at_an_mbarrier(tmp_path, arrive):
    body = f"""
      setp.eq.u32 %p0, %t, 0;
      @%p0 mbarrier.init.shared.b64 [%s+256], 64;
      bar.sync 0;
      mad.lo.u32 %r0, %t, 4, %s; mad.wide.u32 %a0, %t, 4, %a0;
      cp.async.ca.shared.global [%r0], [%a0], 4;
      {arrive}
    again:
      mbarrier.try_wait.parity.shared.b64 %p0, [%s+256], 0;
      @!%p0 bra again;
      xor.b32 %r0, %r0, 252; ld.shared.b32 %r0, [%r0]; st.global.b32 [%a0], %r0;"""
    source = np.arange(64, dtype=np.uint32)
    [result] = ptx.run(tmp_path, body, source, threads=64, shared=264)
    np.testing.assert_array_equal(result, source[::-1])


def load_in_bulk(size, expected=None):
    """Copies buffer 0 to shared memory, and leaves an mbarrier behind it."""
    return f"""
      setp.eq.u32 %p0, %t, 0;
      @%p0 mbarrier.init.shared::cta.b64 [%s+{size}], 1;
      fence.mbarrier_init.release.cluster;
      bar.sync 0;
      @%p0 mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s+{size}], {expected or size};
      @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
          [%s], [%a0], {size}, [%s+{size}];
      {{ .reg .pred done;
        again: mbarrier.try_wait.parity.shared::cta.b64 done, [%s+{size}], 0;
        @!done bra again; }}"""


def store_sums(first, columns):
    """Stores accumulators to buffer 1, a matrix of which each warp has 16 rows."""
    code = f"""
      shr.u32 %r0, %t, 5; bfe.u32 %r1, %t, 2, 3; mad.lo.u32 %r0, %r0, 16, %r1; and.b32 %r1, %t, 3;
      mad.wide.u32 %a1, %r0, {4 * columns}, %a1; mad.wide.u32 %a1, %r1, 8, %a1;"""
    for i in range(0, columns // 2, 2):
        offset = 4 * (i // 4 * 8 + i % 4 // 2 * 8 * columns)
        code += f"st.global.v2.b32 [%a1+{offset}], {{%r{first + i}, %r{first + i + 1}}};"
    return code


def draw_factors(rng, name, rows, columns):
    """A and the transpose of B, with 32 bytes along k, whose product is exact."""
    depth = 32 // np.dtype(FACTORS[name]).itemsize
    a, b = (rng.integers(-4, 5, (size, depth)) for size in (rows, columns))
    return a.astype(FACTORS[name]), b.astype(FACTORS[name]), a @ b.T


# Loads A, whose rows have 32 bytes, from the start of shared memory.
LOAD_A = """
  shr.u32 %r0, %t, 5; and.b32 %r1, %t, 15; mad.lo.u32 %r0, %r0, 16, %r1; bfe.u32 %r1, %t, 4, 1;
  mad.lo.u32 %r0, %r0, 32, %s; mad.lo.u32 %r0, %r1, 16, %r0;
  ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r0];"""


def test_mma(tmp_path, rng):
    a, b, product = draw_factors(rng, "f16", 16, 8)
    body = f"""{load_in_bulk(768)} {LOAD_A}
      mad.lo.u32 %r0, %t, 16, %s;
      ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {{%r8, %r9}}, [%r0+512];
      mov.b32 %r2, 0f3F800000;
      mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {{%r10, %r11, %r12, %r13}},
          {{%r4, %r5, %r6, %r7}}, {{%r8, %r9}}, {{%r2, %r2, %r2, %r2}};
      {store_sums(10, 8)}"""
    factors = np.concatenate([a.ravel(), b.T.ravel()])
    _, result = ptx.run(tmp_path, body, factors, np.zeros((16, 8), np.float32), shared=776)
    np.testing.assert_array_equal(result, product + 1)


def to_core_matrices(matrix, transposed):
    """Lays out `[row, k]` as `[k's part, tile of 8 rows, core matrix]`."""
    cores = matrix.reshape(-1, 8, 2, matrix.shape[1] // 2)
    return cores.transpose((2, 0, 3, 1) if transposed else (2, 0, 1, 3)).ravel()


def describe(register, offset, rows):
    """Makes the descriptor of what `to_core_matrices` gives."""
    return f"""
      add.u32 %r0, %s, {offset}; shr.u32 %r0, %r0, 4; cvt.u64.u32 {register}, %r0;
      or.b64 {register}, {register}, {rows << 16 | 8 << 32};"""


def list_registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


@pytest.mark.parametrize(
    ("name", "a_layout", "b_layout"),
    [
        ("f16", "registers", "k"),
        ("f16", "registers", "mn"),
        ("f16", "k", "mn"),
        ("f16", "mn", "k"),
        ("e4m3", "registers", "k"),
        ("e5m2", "k", "k"),
    ],
)
def test_wgmma(tmp_path, rng, name, a_layout, b_layout):
    a, b, product = draw_factors(rng, name, 64, 16)
    in_registers = a_layout == "registers"
    flags = [int(layout == "mn") for layout in (a_layout, b_layout) if layout != "registers"]
    tail = "".join(f", {flag}" for flag in flags if name == "f16")
    opcode = f"wgmma.mma_async.sync.aligned.m64n16k{a.shape[1]}.f32.{name}.{name}"
    operands = f"{list_registers(4, 4) if in_registers else '%d0'}, %d1"
    moves = "".join(f"mov.b32 %r{20 + i}, %r{10 + i};" for i in range(8))
    body = f"""{load_in_bulk(2560)} {LOAD_A} {describe("%d0", 0, 64)} {describe("%d1", 2048, 16)}
      wgmma.fence.sync.aligned;
      {opcode} {list_registers(10, 8)}, {operands}, 0, 1, 1{tail};
      {moves}
      {opcode} {list_registers(20, 8)}, {operands}, 1, 1, 1{tail};
      wgmma.commit_group.sync.aligned;
      wgmma.wait_group.sync.aligned 0;
      {store_sums(20, 16)}"""
    stored_a = a.ravel() if in_registers else to_core_matrices(a, a_layout == "mn")
    factors = np.concatenate([stored_a, to_core_matrices(b, b_layout == "mn")])
    sums = np.zeros((64, 16), np.float32)
    _, result = ptx.run(tmp_path, body, factors, sums, threads=128, shared=2568)
    np.testing.assert_array_equal(result, 2 * product)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("width", "mode"), [(32, 3), (64, 2), (128, 1)])
def test_swizzled_wgmma(tmp_path, rng, width, mode, transposed):
    a, b, product = draw_factors(rng, "f16", 64, 16)
    rows = np.zeros((16, width // 16, 8), np.float16)
    for row, pieces in enumerate((b.T if transposed else b).reshape(16, 2, 8)):
        rows[row, np.arange(2) ^ (row * width // 128 % (width // 16))] = pieces
    size = 2048 + rows.nbytes
    body = f"""{load_in_bulk(size)} {LOAD_A}
      add.u32 %r0, %s, 2048; shr.u32 %r0, %r0, 4;
      mov.b64 %d0, {{%r0, {mode << 30 | 8 * width // 16}}};
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16
          {list_registers(10, 8)}, {list_registers(4, 4)}, %d0, 0, 1, -1, {transposed};
      wgmma.commit_group.sync.aligned;
      wgmma.wait_group.sync.aligned 0;
      {store_sums(10, 16)}"""
    factors = np.concatenate([a.ravel(), rows.ravel()])
    sums = np.zeros((64, 16), np.float32)
    _, result = ptx.run(tmp_path, body, factors, sums, threads=128, shared=size + 8)
    np.testing.assert_array_equal(result, -product)


def test_stmatrix_and_movmatrix(tmp_path):
    body = """
      mad.wide.u32 %a0, %t, 4, %a0; ld.global.b32 %r0, [%a0];
      movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r0;
      xor.b32 %r2, %t, 7; mad.lo.u32 %r2, %r2, 16, %s;
      stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r2], {%r1};
      bar.warp.sync -1;
      mad.lo.u32 %r2, %t, 4, %s; ld.shared.b32 %r0, [%r2]; st.global.b32 [%a0], %r0;"""
    matrix = np.arange(64, dtype=np.uint16).reshape(8, 8)
    [result] = ptx.run(tmp_path, body, matrix, shared=128)
    np.testing.assert_array_equal(result, matrix.T[::-1])


START_WGMMA = f"""{describe("%d0", 0, 8)}
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
      {list_registers(10, 4)}, {list_registers(4, 4)}, %d0, 0, 1, 1, 0;
  wgmma.commit_group.sync.aligned;"""
FINISH_WGMMA = "wgmma.wait_group.sync.aligned 0;"


def test_unfinished_and_unwritten_values_are_nan(tmp_path):
    body = f"""{load_in_bulk(256)}
      mov.b32 %r4, 0; mov.b32 %r5, 0; mov.b32 %r6, 0; mov.b32 %r7, 0;
      {START_WGMMA}
      add.f32 %r20, %r10, %r10;
      {FINISH_WGMMA}
      ld.shared.b32 %r21, [%s+512];
      st.global.v4.b32 [%a1], {{%r10, %r20, %r21, %r22}};"""
    zeros = np.zeros(64, np.float32)
    _, result = ptx.run(tmp_path, body, zeros, zeros[:4], threads=128, shared=1024)
    np.testing.assert_array_equal(result, [0, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("frobnicate.b32 %r0;", f"PTX line {ptx.FIRST_LINE}: frobnicate.b32: unknown instruction"),
        ("add.cc.u32 %r0, %r0, 1;", "add.cc.u32: unknown instruction"),
        (
            "setp.eq.u32 %p0, %t, 70;\n@%p0 st.global.u32 [%a0+260], %t;",
            f"kernel run, PTX line {ptx.FIRST_LINE + 1}, block 0, thread 70: 4 bytes at offset 260",
        ),
        ("ld.global.u32 %r0, [%a0+268];\nld.global.u32 %r0, [%a0+272];", "at offset 272"),
        ("mad.wide.u32 %a0, %t, 4, %a0; ld.global.u32 %r0, [%a0];", "out of bounds"),
        ("mad.wide.u32 %a0, %t, 2, %a0; ld.global.u32 %r0, [%a0];", "misaligned"),
        ("ld.global.v2.u32 {%r0, %r1}, [%a0+4];", "misaligned"),
        ("ld.shared.u32 %r0, [%s+1024];", "out of bounds of 1024 bytes of shared memory"),
        ("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 1, 64;", "deadlock: thread 0 is at PTX line"),
        (load_in_bulk(256, expected=272), "deadlock"),
        ("mbarrier.arrive.shared.b64 _, [%s];", "not initialized"),
        (f"st.shared.u32 [%s], 0; bar.sync 0; {START_WGMMA}", "no fence.proxy.async"),
        (f"{START_WGMMA} mov.b32 %r4, 0; {FINISH_WGMMA}", "a register of A changed"),
        (f"{START_WGMMA} st.shared.u32 [%s], 0; {FINISH_WGMMA}", "shared memory changed"),
        (START_WGMMA, "not waited for"),
        ("st.global.u32 [%a0], 0; griddepcontrol.wait;", "writes global memory before"),
        (
            "ld.global.u32 %r0, [%a0]; griddepcontrol.wait; st.global.u32 [%a0], 0;",
            "reads what a kernel wrote",
        ),
    ],
    ids=lambda text: text[-24:],
)
def test_faults(tmp_path, body, message):
    launch = {"threads": 128, "shared": 1024, "launches": 2}
    assert message in ptx.run(tmp_path, body, np.zeros(65, np.uint32), status=1, **launch)


@pytest.mark.parametrize(
    ("body", "target", "needed"),
    [
        ("cvt.rn.f16x2.e4m3x2 %r0, %h0;", "sm_86", "sm_89"),
        ("griddepcontrol.wait;", "sm_89", "sm_90"),
        ("wgmma.fence.sync.aligned;", "sm_90", "sm_90a"),
    ],
)
def test_instruction_beyond_the_target(tmp_path, body, target, needed):
    message = ptx.run(tmp_path, body, np.zeros(1), target=target, status=1)
    assert f"needs .target {needed}" in message
