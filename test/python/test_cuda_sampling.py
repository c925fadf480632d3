"""A CUDA bundle's own sampler, on the test double, against NumPy and the runtime's sampler."""

import json

import numpy as np
import pytest
import safetensors.numpy

import harness

# More than two workgroups' tokens, and more bits of an id than one pass finds.
VOCABULARY = 2100
TABLE = """
!list = tensor<?xi32>
!logits = tensor<?xVOCABULARYxf32>
!table = tensor<ROWSxVOCABULARYxi32>
func.func @forward(%tokens: !list, %positions: !list, %sequences: !list, %pages: tensor<?x?xi32>,
                   %wanted: !list) -> !logits attributes {
  llm.model = #llm.model<architecture = "table", checkpoint = "/", vocab_size = VOCABULARY,
                         max_seq_len = ROWS, page_size = 32, end_tokens = []>
} {
  %table = llm.weight "FILE" "table" : !table
  %c0 = arith.constant 0 : index
  %count = tensor.dim %wanted, %c0 : !list
  %empty = tensor.empty(%count) : !logits
  %logits = linalg.generic {
      indexing_maps = [affine_map<(w, v) -> (w)>, affine_map<(w, v) -> (w, v)>],
      iterator_types = ["parallel", "parallel"]} ins(%wanted : !list) outs(%empty : !logits) {
  ^bb0(%token: i32, %unused: f32):
    %index = arith.index_cast %token : i32 to index
    %position = tensor.extract %positions[%index] : !list
    %row = arith.index_cast %position : i32 to index
    %column = linalg.index 1 : index
    %bits = tensor.extract %table[%row, %column] : !table
    %logit = arith.bitcast %bits : i32 to f32
    linalg.yield %logit : f32
  } -> !logits
  return %logits : !logits
}
"""


def make_rows():
    """The logits at each position. The last three cannot be sampled."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((15, VOCABULARY), np.float32)
    rows[:3] *= np.float32([[4], [30], [1e-3]])
    rows[3] = np.round(rows[3] * 2)
    rows[4] = 7
    rows[5] = rng.choice(np.float32([-0.0, 0.0]), VOCABULARY)
    rows[5, 0] = -0.0
    rows[6, rng.random(VOCABULARY) < 0.99] = -np.inf
    rows[7] = -np.abs(rows[7]) - 100
    rows[8, -1] = 50
    rows[9] *= 3e37
    rows[10, [1024, 1023, 2048]] = 20
    rows[12, 2050] = -np.nan
    rows[13, 5] = np.inf
    rows[14] = -np.inf
    return rows


ROWS = make_rows()
VALID = 12


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    # A weight of floats must be finite.
    safetensors.numpy.save_file({"table": ROWS.view(np.int32)}, folder / "table.safetensors")
    source = TABLE.replace("VOCABULARY", str(VOCABULARY)).replace("ROWS", str(len(ROWS)))
    source = source.replace("FILE", str(folder / "table.safetensors"))
    devices = {"cpu": "cpu", "cuda": "cuda:sm_90a"}
    return [harness.compile_mlir(source, folder / name, device=d) for name, d in devices.items()]


def generate(bundle, *flags, first=0, count=VALID, status=0):
    prompt = ",".join("0" * (first + 1))
    return bundle.run(
        "--tokens", prompt, "--generate", "--max-tokens", count, *flags, status=status
    )


def ids(result):
    assert not result.stderr
    return [int(line) for line in result.stdout.split()]


@pytest.mark.parametrize("limit", [1, 1024, 1025, VOCABULARY - 1, VOCABULARY + 1])
def test_greedy(bundles, limit):
    count = 6 if limit == 1 else VALID
    tokens = ids(generate(bundles[1], "--vocab-limit", limit, count=count))
    assert tokens == ROWS[:count, :limit].argmax(1).tolist()


@pytest.mark.parametrize(
    "flags",
    [
        "--temperature 1",
        "--temperature 1e-30",
        "--temperature 0.7 --top-k 1",
        "--temperature 3 --top-k 40",
        "--temperature 0.8 --top-p 0.9",
        "--temperature 1 --top-p 0.5 --vocab-limit 1030",
        "--temperature 1 --top-p 0",
        "--temperature 1e30 --top-k 1500 --top-p 0.999",
        "--temperature 1.3 --top-k 2050 --top-p 0.3 --vocab-limit 2049",
    ],
)
def test_a_seed_gives_the_hosts_tokens(bundles, flags):
    on_cpu, on_gpu = (ids(generate(b, *flags.split(), "--seed", len(flags))) for b in bundles)
    assert len(on_gpu) == VALID
    assert on_gpu == on_cpu


def test_a_step_brings_back_only_its_token(bundles, tmp_path):
    bundle = bundles[1].using()
    bundle.env = bundle.env | {"FAKE_CUDA_LOG": str(tmp_path / "log")}
    generate(bundle, "--temperature", 1, "--top-p", 0.9, count=6)
    calls = (tmp_path / "log").read_text().splitlines()
    downloads = [call for call in calls if call.startswith("cuMemcpyDtoH")]
    assert downloads == ["cuMemcpyDtoHAsync_v2 bytes=4 -> 0"] * 6
    assert (bundle.report["submissions"], bundle.report["replays"]) == (6, 4)


def test_logits_stay_available(bundles):
    np.testing.assert_array_equal(bundles[1].logits([0] * len(ROWS), decode_from=9), ROWS)


def test_batch(bundles):
    """Rows draw in order, across sequences and chunks."""
    script = "create\ncreate\nsample 0 5 0 0 0 0 0 1 2 0 0\nsample 1 1 0 0 1 0"
    on_cpu, on_gpu = (
        harness.tool("llm-session-script", b.folder, 96, 4, 0, 1, stdin=script, env=b.env).stdout
        for b in bundles
    )
    assert [len(json.loads(line)) for line in on_gpu.splitlines()[2:]] == [7, 2]
    assert on_gpu == on_cpu


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(
    ("position", "message"),
    [(12, "1 of 2100 logits are NaN"), (13, "logit is inf"), (14, "logit is -inf")],
)
def test_logits_that_cannot_be_sampled(bundles, temperature, position, message):
    result = generate(bundles[1], "--temperature", temperature, first=position, count=1, status=1)
    assert message in result.stderr


def test_padding_rows_may_hold_anything(bundles):
    tokens = ids(generate(bundles[1], "--vocab-limit", 2050, first=12, count=1))
    assert tokens == [ROWS[12, :2050].argmax()]
