"""A model whose logits are the rows of a table, one for each position, to test samplers on."""

import numpy as np
import safetensors.numpy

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
SETTINGS = [
    "--temperature 1",
    "--temperature 1e-30",
    "--temperature 0.7 --top-k 1",
    "--temperature 3 --top-k 40",
    "--temperature 0.8 --top-p 0.9",
    "--temperature 1 --top-p 0.5 --vocab-limit 1030",
    "--temperature 1 --top-p 0",
    "--temperature 1e30 --top-k 1500 --top-p 0.999",
    "--temperature 1.3 --top-k 2050 --top-p 0.3 --vocab-limit 2049",
]


def save(folder):
    """Writes the table, and gives the model's source."""
    file = folder / "table.safetensors"
    # A weight of floats must be finite.
    safetensors.numpy.save_file({"table": ROWS.view(np.int32)}, file)
    source = TABLE.replace("VOCABULARY", str(VOCABULARY)).replace("ROWS", str(len(ROWS)))
    return source.replace("FILE", str(file))


def generating(*flags, first=0, count=VALID):
    """The flags of llm-run that sample so many rows."""
    prompt = ",".join("0" * (first + 1))
    return ["--tokens", prompt, "--generate", "--max-tokens", count, *flags]
