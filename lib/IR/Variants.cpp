//===- Variants.cpp - Code for CPUs above the baseline --------------------===//

#include "LLMDialect/IR/Variants.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::llm;

SmallVector<Variant> llm::getVariants(MachineAttr machine) {
  SmallVector<Variant> variants{{{}, machine}};
  for (StringRef feature : llvm::split(machine.getFeatures(), ',')) {
    if (!feature.consume_front("?"))
      continue;
    Variant next = variants.back();
    next.features.push_back(feature);
    next.machine = MachineAttr::get(
        machine.getContext(), machine.getTriple(), machine.getCpu(),
        (next.machine.getFeatures() + ",+" + feature).str());
    variants.push_back(next);
  }
  return variants;
}
