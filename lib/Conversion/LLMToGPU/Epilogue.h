//===- Epilogue.h - What becomes of a matmul's sums -------------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_EPILOGUE_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_EPILOGUE_H

#include "Launch.h"

namespace mlir::llm {

/// Passes a branch's weights, its results and what its elementwise op reads.
void addBranch(Launch &launch, Host host, MatmulKernel::Branch &branch,
               Extent weights);

/// Some adjacent outputs of one token of a branch.
class Epilogue {
public:
  /// Loads the other operands, so that a schedule can do that early.
  Epilogue(ProgramBuilder &p, Host host, MatmulKernel::Branch &branch,
           Expr token, Expr output, int64_t lanes);
  /// Stores the results, given the sums of each matmul.
  void finish(function_ref<Expr(size_t)> getSum) const;

private:
  ProgramBuilder &p;
  Host host;
  MatmulKernel::Branch &branch;
  Expr token, output;
  int64_t lanes;
  SmallVector<std::pair<Value, Expr>, 1> loaded;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_EPILOGUE_H
