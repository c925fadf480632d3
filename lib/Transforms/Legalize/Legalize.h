//===- Legalize.h - The steps of llm-legalize-dtypes ------------*- C++ -*-===//
//
// Each step leaves valid IR. One that changes a type first rewrites the ops
// that look inside its values, casting to and from the new type around them,
// and then calls `retype`, which makes those casts vanish.
//
//===----------------------------------------------------------------------===//

#ifndef LLMDIALECT_TRANSFORMS_LEGALIZE_LEGALIZE_H
#define LLMDIALECT_TRANSFORMS_LEGALIZE_LEGALIZE_H

#include "LLMDialect/Numerics/Expr.h"
#include "Limits.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::llm::legalize {

using TypeFilter = function_ref<bool(Type)>;

/// The ops of one module, without those of the modules in it, and their target.
struct Scope {
  MLIRContext *getContext() const { return module->getContext(); }
  /// The ops that take, make or declare a type that passes, outermost first.
  SmallVector<Operation *> findOps(TypeFilter filter) const;
  /// Rewrites and folds those ops, and what they become.
  void applyPatterns(TypeFilter filter, RewritePatternSet patterns) const;
  /// Replaces each of those ops with a formula, unless that gives nothing.
  void expand(TypeFilter filter,
              function_ref<Expr(ImplicitLocOpBuilder &, Operation *)>) const;

  Operation *module;
  Limits limits;
};

//===----------------------------------------------------------------------===//
// Steps, in the order that they run
//===----------------------------------------------------------------------===//

/// Brings all arithmetic on lacking types into ops on scalars and vectors.
LogicalResult exposeArithmetic(const Scope &scope);
LogicalResult emulateFloats(const Scope &scope);
LogicalResult emulateStorage(const Scope &scope);
LogicalResult emulateNarrowIntegers(const Scope &scope);
LogicalResult emulateWideIntegers(const Scope &scope);
/// Reports the first op that still has a type that the target lacks.
LogicalResult verifyLegal(const Scope &scope);

//===----------------------------------------------------------------------===//
// Kinds of ops
//===----------------------------------------------------------------------===//

/// The first type that `op` takes, makes or declares and that passes, or null.
Type findType(Operation *op, TypeFilter filter);
/// Whether the results of `op` depend on what numbers its bits stand for.
bool isComputation(Operation *op);
/// Whether `op` only hands values on, as branches, loops and calls do.
bool isControlFlow(Operation *op);
/// Whether `op` moves elements into or out of tensors or memrefs.
bool isElementAccess(Operation *op);
/// Whether nothing is known of what `op` does with its types.
bool isForeign(Operation *op);

//===----------------------------------------------------------------------===//
// What steps share
//===----------------------------------------------------------------------===//

/// The value of a `vector.bitcast` between widths, built from shifts.
Expr expandBitcast(ImplicitLocOpBuilder &b, Operation *bitcast);
/// Changes an integer's width.
Expr resize(Expr value, unsigned width, bool isSigned = false);
/// Whether `type` is a vector whose lanes cannot be counted.
bool isScalable(Type type);
/// Calls `visit` with each position in a vector, or once for a scalar.
void forEachLane(Type type, function_ref<void(ArrayRef<int64_t>)> visit);
Expr getLane(Expr value, ArrayRef<int64_t> position);
Expr buildLanes(ImplicitLocOpBuilder &b, Type type,
                function_ref<Value(ArrayRef<int64_t>)> buildLane);

/// A view of `value` as `type`, which is or will be the same type.
Expr reinterpret(ImplicitLocOpBuilder &b, Value value, Type type);

struct Retyping {
  /// The new type of a value, which may be the old one.
  function_ref<Type(Type)> convert;
  /// The ops that stay as they are, with their terminators.
  function_ref<bool(Operation *)> keeps;
  /// Converts an operand or a result of such an op.
  function_ref<Value(Expr, Type)> bridge;
};

/// Changes the types of values, signatures, constants and globals in place.
LogicalResult retype(const Scope &scope, const Retyping &retyping);

} // namespace mlir::llm::legalize

#endif // LLMDIALECT_TRANSFORMS_LEGALIZE_LEGALIZE_H
