//===- NormFormulas.h - Weights that a norm computes itself -----*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_NORMFORMULAS_H
#define LLMDIALECT_TRANSFORMS_NORMFORMULAS_H

#include "mlir/IR/Operation.h"

namespace mlir::llm {

/// Whether `op` is an elementwise formula of one vector, such as `1 + w`, that
/// is only the weight or the bias of one norm. In the norm's kernel its result
/// takes no memory and no launch: the norm computes each element as it needs
/// it.
bool isNormFormula(Operation *op);

} // namespace mlir::llm

#endif // LLMDIALECT_TRANSFORMS_NORMFORMULAS_H
