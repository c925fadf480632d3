"""The inner loops that are emitted for Arm: their instructions, registers and modelled speed."""

import functools
import re

import pytest

import harness
from op_suite import Cache, function, tensor
from test_ops_attention import Paged
from test_ops_quantized import matrix_type

FEATURES = "--mattr=+dotprod,+i8mm"
SCHEMES = ["q4g256", "q4f16_0", "q3f16_0", "q8_0"]


def matmul(scheme, activations):
    x, matrix, y = tensor("?", 4096, "f32"), matrix_type(64, 4096, scheme), tensor("?", 64, "f32")
    body = f"%y = llm.quantized_matmul %x, %q activations = {activations} : {x}, {matrix} -> {y}"
    return function({"x": x, "q": matrix}, body, {"y": y})


def find_loops(listing):
    """Each function's loops of one basic block, without their last branch."""
    for name, text in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        code = {int(at, 16): line for at, line in re.findall(r" *(\w+):\s+(.*)", text)}
        jumps = {
            at: int(match[1], 16)
            for at, line in code.items()
            if (match := re.match(r"(?:b|b\.\w+|[ct]bn?z)\s.*0x(\w+) <", line))
        }
        for end, start in jumps.items():
            if start < end and not any(start <= at < end for at in jumps):
                yield name, [code[at] for at in range(start, end, 4)]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    @functools.cache
    def disassemble(source, cpu):
        folder = tmp_path_factory.mktemp("code") / "bundle"
        harness.compile_mlir(f"func.func @f{source}", folder, target="android", cpu=cpu)
        command = ["llvm-objdump-22", "-d", "--no-show-raw-insn", FEATURES, folder / "model.o"]
        return list(find_loops(harness.run(command).stdout))

    def having(source, instruction, function=".*", cpu=None):
        return [
            loop
            for name, loop in disassemble(source, cpu)
            if re.fullmatch(function, name) and count(loop, instruction)
        ]

    return having


def count(loop, pattern):
    return sum(bool(re.search(pattern, line)) for line in loop)


def assert_no_spills(loops):
    assert loops
    for loop in loops:
        assert not count(loop, r"^st"), "\n".join(loop)
        assert not count(loop, r"^ld\w+\s+[qdv{].*\[sp"), "\n".join(loop)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("routine", "variant", "instruction"),
    [
        ("block", "baseline", r"^smull2"),
        ("block", "dotprod", r"^sdot.*\.4b\["),
        ("block", "i8mm", r"^smmla"),
        ("row", "baseline", r"^smull2"),
        ("row", "dotprod", r"^sdot.*\.4b\["),
        ("row", "i8mm", r"^sdot.*\.4b\["),
    ],
)
def test_int8_tiles(scheme, routine, variant, instruction, loops):
    assert_no_spills(loops(matmul(scheme, "int8"), instruction, rf"llm\.{routine}\..*\.{variant}"))


@pytest.mark.parametrize(
    ("cpu", "has_sdot", "has_smmla"),
    [("cortex-a53", False, False), ("cortex-a76", True, False), ("neoverse-v2", True, True)],
)
def test_named_cpu_gets_its_own_instructions(cpu, has_sdot, has_smmla, loops):
    source = matmul("q4f16_0", "int8")
    assert bool(loops(source, "^sdot", cpu=cpu)) == has_sdot
    assert bool(loops(source, "^smmla", cpu=cpu)) == has_smmla


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(matmul("q0f16", "f32"), id="f16"),
        pytest.param(matmul("e4m3_e4m3_f16", "f32"), id="fp8"),
        pytest.param(Paged(32, Cache(8, 128, "f16", 32)).source, id="grouped"),
        pytest.param(Paged(9, Cache(3, 64, "f16", 32)).source, id="threes"),
        pytest.param(Paged(32, Cache(32, 128, "f16", 32)).source, id="ungrouped"),
    ],
)
def test_f32_tiles(source, loops):
    # Loops that compare are those of the softmax.
    tiles = [
        loop
        for loop in loops(source, "^fmla")
        if count(loop, "^fmla") >= 16 and not count(loop, "^fcm")
    ]
    assert any(count(loop, r"^fmla.*\.s\[") >= 0.9 * count(loop, "^fmla") for loop in tiles)
    assert_no_spills(tiles)


def share_of_peak(loop, *model):
    """A Cortex-A76 can issue two sdot a cycle."""
    command = ["llvm-mca-22", "-mtriple=aarch64", "-iterations=100", *model]
    report = harness.run(command, stdin="\n".join([*loop, "b.ne #0"])).stdout
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 100
    return count(loop, "^sdot") / 2 / cycles


@pytest.mark.parametrize("scheme", ["q4g256", "q4f16_0"])
def test_prefill_speed_on_cortex_a76(scheme, loops):
    # The others are those of shorter last tiles.
    loop = max(loops(matmul(scheme, "int8"), "^sdot", r"llm\.block\..*\.dotprod"), key=len)
    # The Neoverse N1 has the A76's pipelines, and both decode four instructions a cycle.
    assert share_of_peak(loop, "-mcpu=neoverse-n1", "-dispatch=4") >= 0.7
    # For `cortex-a76` LLVM has only the model of an A57, whose f32 multiplies take twice as long.
    # The two that scale every eight sdot then allow two thirds of the peak at most.
    assert share_of_peak(loop, "-mcpu=cortex-a76") >= 0.6


def test_decode_speed_on_cortex_a76(loops):
    """Each sdot needs a shift or a mask and a lookup, which allows a third of the peak."""
    (loop,) = loops(matmul("q4g256", "int8"), "^sdot", r"llm\.row\..*\.dotprod")
    assert share_of_peak(loop, "-mcpu=neoverse-n1", "-dispatch=4") >= 0.25
