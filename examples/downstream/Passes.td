//===- Passes.td - A downstream compiler's own passes ------*- tablegen -*-===//

include "LLMDialect/IR/LLMOps.td"
include "mlir/IR/PatternBase.td"
include "mlir/Pass/PassBase.td"

def UseQ6Pass : Pass<"downstream-use-q6", "::mlir::ModuleOp"> {
  let summary = "Quantize with a 6-bit scheme that llm-dialect does not name";
  let description = [{
    Changes the scheme of each `llm.quantize` that only matmuls and embeddings
    use, so it follows `llm-quantize-weights`.
  }];
}

def DropFakeQuantizationPass
    : Pass<"downstream-drop-fake-quantization", "::mlir::ModuleOp"> {
  let summary = "Remove each quantization that is undone at once";
}

def DropRoundTrip : Pat<
    (LLM_DequantizeOp:$result (LLM_QuantizeOp $input)),
    (replaceWithValue $input),
    [(Constraint<CPred<"$0.getType() == $1.getType()">> $input, $result)]>;
