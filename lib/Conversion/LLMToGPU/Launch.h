//===- Launch.h - Device programs, and their launches -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOGPU_LAUNCH_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOGPU_LAUNCH_H

#include "../Schedule/Kernel.h"
#include "LLMDialect/Conversion/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::llm {

/// The usual threads of a workgroup: what every device allows, and a whole
/// number of subgroups on all of them.
constexpr int64_t kThreads = 128;

/// Builds the host's side of a kernel.
struct Host {
  /// Whether no program computes this input of the kernel, in any call.
  bool isSettled(Value input) const {
    return isa<BlockArgument>(input) && !computedInputs.contains(input);
  }
  /// Whether the device has them, and `op` lets its operands be rounded.
  bool usesTensorCores(Operation *op) const {
    return gpu.getComputeCapability() >= 80 &&
           op->hasAttr(LLMDialect::ProductTypeAttrHelper::getNameStr());
  }

  KernelBuilder &b;
  GPUAttr gpu;
  /// The id of the module's next program.
  int64_t &programs;
  const DenseSet<Value> &computedInputs;
  const ConvertLLMToGPUPassOptions &options;
};

/// A buffer may be larger than a device can bind, so a launch is repeated over
/// windows of rows. This says which rows of a buffer one repetition needs.
enum class Extent : uint8_t {
  Whole,
  /// The window of the axis that the work runs along, usually tokens.
  Rows,
  /// The window of a second axis: panels of weights, or pages.
  Table,
  /// Any, through 64-bit addresses, on a device that has those.
  Address
};

struct Window {
  Expr contains(Expr row) const {
    return (row >= first) & (row < first + count);
  }
  Expr first, count;
};

class Launch;

/// Builds a device program. Views take the indices of the whole tensor, but
/// only the rows of the windows may be touched.
class ProgramBuilder : public KernelBuilder {
public:
  ProgramBuilder(Launch &launch, gpu::GPUFuncOp function);

  /// The value that the host's scalar has at the launch.
  Expr import(Value scalar);
  Window getRows();
  Window getTable();
  /// Which of the windows of the table this is.
  Expr getTableWindowNumber();
  View getBuffer(size_t number) const { return buffers[number]; }

  Expr getGroup();
  Expr getThread();
  Expr getSubgroup();
  Expr countSubgroups();
  void barrier();
  Pointer allocateInGroup(Type element, int64_t count);

  /// The numbering of threads that `sumOverGroup` goes by.
  Expr getSummingThread();
  /// Adds up each of `values` over the threads whose numbers are equal modulo
  /// `period`, which is 1 or 4. Gives a function that reads such a sum; it is
  /// good until the end of the program.
  std::function<Expr(Expr thread, Expr value)>
  sumOverGroup(ArrayRef<Expr> values, int64_t period);

private:
  friend class Launch;
  void declareScalars();
  bool hasSubgroups() const;

  Launch &launch;
  gpu::GPUFuncOp function;
  SmallVector<View> buffers;
};

/// One program and the host's loops that launch it.
class Launch {
public:
  using Body = function_ref<void(ProgramBuilder &)>;

  Launch(Host host, StringRef name, int64_t threads = kThreads)
      : host(host), name(name), threads(threads) {}

  /// Passes a buffer, and returns its number. Large buffers should come first,
  /// since the last ones may have to share a binding. If its last row is cut
  /// short, `elements` says where it ends.
  size_t add(const View &view, Extent extent, bool writes, Expr elements = {});
  /// These also bind the tensor in the program. A quantized matrix is bound as
  /// `[panels, words]` of i32.
  void add(Value tensor, Extent extent, bool writes);
  void read(Value tensor, Extent extent = Extent::Whole) {
    add(tensor, extent, false);
  }
  void write(Value tensor, Extent extent) { add(tensor, extent, true); }
  /// Passes the operands and the results of an elementwise op that are in
  /// memory. Its first loop runs along the rows.
  void addOperands(linalg::GenericOp op);

  /// Starts each window of rows at a multiple of this power of two.
  void alignRows(int64_t multiple) { rowMultiple = multiple; }

  /// Offers a body that needs cooperative matrices of `size`.
  void addAlternative(int64_t size,
                      std::function<void(ProgramBuilder &)> body) {
    alternatives.emplace_back(size, std::move(body));
  }

  /// Covers `rows`, and the rows of any table. `countGroups` gets the number of
  /// each in a window.
  void run(Expr::Operand rows, function_ref<Expr(Expr, Expr)> countGroups,
           Body body);
  /// Gives a thread to each of `items` for each row.
  void
  runThreads(Expr::Operand rows, Expr::Operand items,
             function_ref<void(ProgramBuilder &, Expr row, Expr item)> body);

  /// How many windows the table that has been added takes.
  Expr countTableWindows();

private:
  friend class ProgramBuilder;

  struct Buffer {
    View view;
    Extent extent;
    bool writes;
    Value tensor;
    Expr elements = {};
  };

  Expr getWindowSize(Extent extent);
  Expr getTableSize();
  void buildPrograms(Body body);
  void emitLaunch(Expr groups);

  Host host;
  std::string name;
  int64_t threads, rowMultiple = 1;
  SmallVector<Buffer> buffers;
  SmallVector<std::pair<int64_t, std::function<void(ProgramBuilder &)>>>
      alternatives;
  Window rows, table;
  Expr tableWindowNumber;
  /// The host's i32 values that the program takes.
  SmallVector<Value> scalars;
  DenseMap<Value, SmallVector<size_t, 2>> imported;
};

/// A dense view of new memory on the device.
View allocateTemporary(KernelBuilder &b, Type element, ArrayRef<Expr> sizes);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOGPU_LAUNCH_H
