//===- LLMBase.td - The llm dialect ------------------------*- tablegen -*-===//

#ifndef LLMDIALECT_IR_LLMBASE_TD
#define LLMDIALECT_IR_LLMBASE_TD

include "mlir/IR/OpBase.td"

def LLM_Dialect : Dialect {
  let name = "llm";
  let cppNamespace = "::mlir::llm";
  let summary = "Language-model inference";
  let description = [{
    Attention, quantized matmul and the paged KV cache, with value semantics on
    tensors. The first axis of an activation counts tokens and may be dynamic.
    Whatever the element types, sums, softmax and norms are computed in `f32`.
    Elementwise work is left to `linalg`, `arith` and `math`.

    Sizes that must agree are compared when the program runs if either is
    dynamic. A static size is at most 2^24, a head's at most 1024, and the
    static sizes of a tensor multiply to at most 2^40.
  }];

  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect"
  ];
  let discardableAttrs = (ins
    // On a module.
    "::mlir::llm::TargetAttr":$target,
    // On a module: the `#llm.stored_weight`s that a bundle of it holds.
    "::mlir::ArrayAttr":$weights,
    // On a module: the `#llm.site`s that its code marks.
    "::mlir::ArrayAttr":$sites,
    // On a module: a line of text for each type that its code emulates.
    "::mlir::ArrayAttr":$emulated,
    // On a function that a runtime can generate text with.
    "::mlir::llm::ModelAttr":$model,
    // On a function that a runtime can call.
    "::mlir::llm::EntryAttr":$entry,
    // On a function that is the callee of `llm.dispatch`.
    "::mlir::UnitAttr":$kernel,
    // On a function whose first two arguments bound a range of independent
    // tasks, so that a call may be split across threads.
    "::mlir::UnitAttr":$tasks,
    // On a module of device code.
    "::mlir::llm::ProgramAttr":$program,
    // On a `memref.alloc`, or a function's argument, in the device's memory.
    "::mlir::UnitAttr":$on_device,
    // On an op: the tile sizes of its schedule.
    "::mlir::DenseI64ArrayAttr":$tiles,
    // On a matmul or an attention: a float type to whose precision a schedule
    // may round the operands of its products. Sums stay f32.
    "::mlir::TypeAttr":$product_type,
    // On an `llm.embedding`: `llm-quantize-weights` leaves its table alone.
    "::mlir::UnitAttr":$keep_float,
    // On an argument: its position in `llm.weights`.
    "::mlir::IntegerAttr":$weight_index
  );

  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerAttributes();
    void registerTypes();
  }];
}

#endif // LLMDIALECT_IR_LLMBASE_TD
