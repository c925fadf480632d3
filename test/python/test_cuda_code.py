"""What is made for CUDA without running it: registers, cubins and the choice of an architecture."""

import re
import zlib

import pytest

import harness
from checkpoints import llama

E4M3 = "e4m3_e4m3_f16"
ADD = """func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


@pytest.fixture(scope="module")
def model_8b(tmp_path_factory):
    """Layers share their kernels, so two have them all."""
    folder = tmp_path_factory.mktemp("8b")
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    llama(**sizes, **heads, max_position_embeddings=16384).save_pretrained(folder)
    return harness.tool("llm-translate", "--import-model", folder, "--no-weights").stdout


@pytest.mark.parametrize(
    ("architecture", "scheme"),
    [("sm_80", "q4"), ("sm_89", E4M3), ("sm_90", "q4"), ("sm_90a", "q4"), ("sm_90a", E4M3)],
)
def test_kernels_stay_in_registers(architecture, scheme, model_8b, tmp_path):
    passes = [harness.quantize_flag(scheme)]
    lowered = harness.lower_mlir(model_8b, device=f"cuda:{architecture}", passes=passes)
    harness.tool("llm-translate", "--emit-ptx", "-", "-o", tmp_path, stdin=lowered)
    programs = {file: file.read_text() for file in sorted(tmp_path.glob("*.ptx"))}
    has_fp8 = any("e4m3x2" in text for text in programs.values())
    assert has_fp8 == (scheme == E4M3 and architecture != "sm_80")
    faults = {}
    for file, text in programs.items():
        assert f".target {architecture}\n" in text
        assert not re.search(r"\.extern \.func|\.local|ld\.global\.nc", text), file.name
        command = ["ptxas", "--verbose", "--gpu-name", architecture, file, "-o", tmp_path / "out"]
        report = harness.run(command).stderr
        spills = re.search(r"(\d+) bytes spill stores", report)
        if int(spills[1]) or re.search("warning|serialized|Performance Loss", report):
            faults[file.name] = report
    assert not faults


@pytest.mark.parametrize(
    ("driver", "architecture"),
    [
        ({"FAKE_CUDA_DEVICES": "0"}, "sm_80"),
        *(
            ({"FAKE_CUDA_CAPABILITY": capability}, architecture)
            for capability, architecture in [("89", "sm_89"), ("90", "sm_90"), ("103", "sm_100")]
        ),
    ],
)
def test_plain_cuda_asks_the_driver(driver, architecture):
    env = harness.cuda_env() | driver
    lowered = harness.tool("llm-opt", "--llm-lower-to-nvvm", stdin=ADD, env=env).stdout
    assert (
        f".target {architecture}\n"
        in harness.tool("llm-translate", "--emit-ptx", stdin=lowered).stdout
    )


def test_plain_cuda_refuses_an_old_gpu():
    env = harness.cuda_env() | {"FAKE_CUDA_CAPABILITY": "75"}
    result = harness.tool("llm-opt", "--llm-lower-to-nvvm", stdin=ADD, env=env, status=1)
    assert "this machine's GPU is sm_75, and kernels need sm_80" in result.stderr


def test_cubins(tmp_path):
    lowered, folder = harness.lower_mlir(ADD, device="nvidia/nvidia-h100"), tmp_path / "bundle"
    manifest = harness.emit_bundle(lowered, folder, cubins=True).manifest
    assert (manifest["device"]["kind"], manifest["device"]["architecture"]) == ("cuda", "sm_90")
    ((program,),) = manifest["device"]["programs"]
    cubin = (folder / program["cubin"]["file"]).read_bytes()
    assert cubin.startswith(b"\x7fELF")
    assert zlib.crc32(cubin) == program["cubin"]["crc32"]
    assert program["cubin"]["file"] in manifest["files"]

    command = ["llm-translate", "--emit-bundle", "-", "-o", folder]
    result = harness.tool(
        *command, stdin=lowered, env={"LLM_DIALECT_PTXAS": "/bin/false"}, status=1
    )
    assert "'/bin/false' failed" in result.stderr
    assert (folder / program["cubin"]["file"]).read_bytes() == cubin

    ((program,),) = harness.emit_bundle(lowered, folder).manifest["device"]["programs"]
    assert "cubin" not in program
    assert not list(folder.rglob("*.cubin"))


def test_llmc_takes_the_cards_name(checkpoint, tmp_path):
    command = [
        "compile",
        checkpoint("llama"),
        "--device",
        "nvidia/nvidia-h100",
        "-o",
        tmp_path / "b",
    ]
    harness.llmc(*command, "--quantization", "q0f32", env={"LLM_DIALECT_PTXAS": ""})
    assert harness.Bundle(tmp_path / "b").manifest["device"]["architecture"] == "sm_90"
