//===- KernelBuilder.h - Loops and memory for schedules ---------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNELBUILDER_H
#define LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNELBUILDER_H

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Expr.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::llm {

using Exprs = SmallVector<Expr>;

/// The number of lanes that loops work on. It is two or more registers on most
/// CPUs, which keeps their pipelines full.
constexpr int64_t kLanes = 16;
/// As a number of lanes, a scalar.
constexpr int64_t kScalar = 0;

/// A position in a flat buffer, counted in the buffer's elements.
struct Pointer {
  Pointer operator+(Expr::Operand distance) const {
    return {buffer, offset + distance};
  }
  Type getElementType() const { return getElementTypeOrSelf(buffer); }

  Expr load(int64_t lanes = kScalar) const;
  /// Converts `value` to the buffer's element type first.
  void store(Expr value) const;
  /// These reinterpret the contents of a buffer of bytes.
  Expr loadAs(Type element, int64_t lanes = kScalar) const;
  void storeBytes(Expr value) const;
  /// May point anywhere.
  void prefetch() const;

  Value buffer;
  Expr offset;
};

/// Where the elements of a tensor are. Those along the last axis are adjacent.
struct View {
  /// Indices that are left out at the end are zero.
  Pointer at(ArrayRef<Expr> indices) const;

  Pointer base;
  Exprs sizes, strides;
  /// If set, `base` is where this row of the first axis starts.
  Expr origin = {};
};

/// Builds the body of a function on buffers.
class KernelBuilder : public ImplicitLocOpBuilder {
public:
  using Operand = Expr::Operand;

  KernelBuilder(Location loc, Block *body, MachineAttr cpu);

  MachineAttr getCPU() const { return cpu; }
  Expr wrap(Value value) { return {*this, value}; }
  Expr index(Operand operand);
  /// `number` as an f32 in each lane.
  Expr splat(double number, int64_t lanes);

  void loop(Operand begin, Operand end, Operand step,
            function_ref<void(Expr)> body);
  /// A loop that carries values; returns the last ones.
  Exprs loop(Operand begin, Operand end, Operand step, ArrayRef<Expr> initial,
             function_ref<Exprs(Expr, Exprs)> body);
  /// The same, for a body so short that the loop's own work would show.
  Exprs unrolledLoop(Operand begin, Operand end, int64_t step,
                     ArrayRef<Expr> initial,
                     function_ref<Exprs(Expr, Exprs)> body);
  /// Covers part of an axis of `size`, which may be dynamic, with vectors and
  /// then scalars. Each bound is a multiple of `kLanes` or the axis's end.
  void forRange(Expr begin, Expr end, int64_t size,
                function_ref<void(Expr offset, int64_t lanes)> body);
  /// Covers `[0, count)` with vectors of `lanes` and a last, shorter one.
  void forVectors(int64_t count, int64_t lanes,
                  function_ref<void(Expr offset, int64_t lanes)> body);
  void parallel(Operand count, function_ref<void(Expr)> body);
  /// Covers `[0, count)` with tasks of `grain` iterations.
  void parallel(Operand count, Operand grain, function_ref<void(Expr)> body);
  void branch(Expr condition, function_ref<void()> ifTrue,
              function_ref<void()> ifFalse = nullptr);
  /// What `ifTrue` gives, or else `values`.
  Exprs branch(Expr condition, ArrayRef<Expr> values,
               function_ref<Exprs()> ifTrue);
  /// Replaces `values` by what `body` makes of them, while `condition` holds.
  void repeatWhile(ArrayRef<Expr> values,
                   function_ref<Expr(const Exprs &)> condition,
                   function_ref<Exprs(const Exprs &)> body);

  /// Memory of the current task.
  Pointer allocateLocal(Type element, int64_t count);
  /// Memory that all tasks share.
  Pointer allocateShared(Type element, Operand count);
  /// The bytes that `allocateLocal` has given out.
  int64_t getLocalBytes() const { return localBytes; }

  /// Runs `buildBody` in a function of its own, which all calls in the module
  /// with this `name` share.
  void callShared(
      StringRef name, ArrayRef<Pointer> pointers, ArrayRef<Expr> indices,
      function_ref<void(KernelBuilder &, ArrayRef<Pointer>, ArrayRef<Expr>)>
          buildBody);

  /// A row-major view, of the memory that `allocate` gives for so many
  /// elements.
  View getDenseView(ArrayRef<Expr> sizes,
                    function_ref<Pointer(Expr count)> allocate);
  /// Places the tensor `value` in the dense memref `buffer`.
  void bind(Value value, Value buffer);
  void bind(Value value, View view) { views[value] = std::move(view); }
  View getView(Value value) const { return views.at(value); }
  bool isBound(Value value) const { return views.contains(value); }

  /// What stands for each scalar of the kernel that is being scheduled.
  IRMapping scalars;

private:
  Exprs wrapAll(ValueRange values);

  MachineAttr cpu;
  DenseMap<Value, View> views;
  int64_t localBytes = 0;
};

Expr extractLane(Expr vector, int64_t lane);
Expr sliceLanes(Expr vector, int64_t first, int64_t count);
/// Appends zeros up to `lanes`.
Expr padLanes(Expr vector, int64_t lanes);
/// A vector whose lanes `getLane` gives, or one such scalar.
Expr gatherLanes(int64_t lanes, function_ref<Expr(int64_t)> getLane);
/// `first`, `first + 1` and so on, or only `first` as a scalar.
Expr countLanes(Expr first, int64_t lanes);
/// Combines lanes that are a multiple of `lanes` apart, in a tree.
Expr foldLanes(Expr vector, int64_t lanes,
               function_ref<Expr(Expr, Expr)> combine);
Expr sumLanes(Expr vector);
Expr maxLanes(Expr vector);

/// `values[index]`, for values that are in registers.
Expr selectAmong(Expr index, ArrayRef<Expr> values);

/// Adds `getScalar(r) * vector` to each `sums[r]`: the step of every f32
/// product.
Exprs addOuterProduct(Exprs sums, Expr vector,
                      function_ref<Expr(int64_t)> getScalar);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_SCHEDULE_KERNELBUILDER_H
