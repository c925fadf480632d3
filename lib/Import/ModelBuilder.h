//===- ModelBuilder.h - The parts that families share -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_MODELBUILDER_H
#define LLMDIALECT_LIB_IMPORT_MODELBUILDER_H

#include "LLMDialect/Numerics/Expr.h"
#include "Rope.h"
#include "WeightLoader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::llm {

/// The sizes that every model has.
struct ModelShape {
  /// Reads them under their usual names. A family may have a second name for
  /// the positions; the default is MLC-LLM's.
  static ModelShape read(const Config &config,
                         StringRef positionsKey = "context_window_size");

  int64_t layers, hidden, vocabulary, positions;
  /// Whether positions index a table, and so cannot exceed `positions`.
  bool hasPositionTable = false;
};

/// The size of heads that share the hidden size equally.
int64_t readHeadSize(const Config &config, StringRef hiddenKey = "hidden_size",
                     StringRef headsKey = "num_attention_heads");

/// How a layer attends; see `llm.attention`.
struct Attention {
  std::optional<Rope> rope = {};
  std::optional<double> scale = {}, softCap = {};
  std::optional<int64_t> window = {};
};

/// `x * sigmoid(gate)`
Expr applyGate(Expr x, Expr gate);
using ActivationFn = Expr (*)(Expr);
/// The function that the setting `key` names.
ActivationFn readActivation(const Config &config, StringRef key,
                            StringRef fallback);

/// Builds the function `forward`. Activations are f32 tensors with a row for
/// each token. A part called `name` has the tensors `name.weight` and
/// `name.bias`.
class ModelBuilder {
public:
  ModelBuilder(ModuleOp module, const Checkpoint &checkpoint, Storage storage,
               FirstError &errors);

  /// The first of `prefixes` that the checkpoint has before the part `name`, or
  /// else the first of all.
  std::string findPrefix(ArrayRef<StringRef> prefixes, StringRef name) const;

  /// Starts the function and gives the tokens' embeddings. If the head is
  /// `tied`, it uses the same table.
  Value begin(const ModelShape &shape, const std::string &embedding,
              const std::string &head, bool tied);
  /// Ops from here on belong to this layer.
  void beginLayer(int64_t index);
  Value head(Value hidden);
  void finish(Value logits);

  /// The tensor `name`, all of whose `sizes` but the last are 1, as a vector.
  Value vector(const std::string &name, ArrayRef<int64_t> sizes);
  /// The rows of the table `name` at the tokens' positions.
  Value embedPositions(const std::string &name);
  /// The weight is `offset` more than what is stored.
  Value rmsNorm(Value input, const std::string &name, double epsilon,
                double offset);
  Value layerNorm(Value input, const std::string &name, double epsilon);
  /// A projection whose weight is `[outputs, inputs]`.
  Value linear(Value input, const std::string &name, int64_t outputs,
               bool hasBias);
  /// Several such projections of one input, by name and outputs. If `fused`,
  /// and always in MLC-LLM, they are stored one above another, as `fusedName`.
  /// All names follow `prefix`.
  SmallVector<Value> linears(Value input, const std::string &prefix,
                             ArrayRef<std::pair<const char *, int64_t>> parts,
                             const char *fusedName, bool hasBias, bool fused);
  /// `parts` projections with biases, stored side by side as one
  /// `[inputs, parts * outputs]` weight.
  SmallVector<Value> conv1d(Value input, const std::string &name,
                            int64_t outputs, int64_t parts = 1);

  /// `matrix` as `[tokens, heads, size]`.
  Value splitHeads(Value matrix, int64_t size);
  /// The same for `parts` tensors whose heads take turns in `matrix`.
  SmallVector<Value> dealHeads(Value matrix, int64_t size, int64_t parts);
  /// Appends heads to a new cache, and attends to it. Gives a matrix.
  Value attention(Value query, Value key, Value value,
                  const Attention &settings);
  using StepFn = function_ref<SmallVector<Expr>(ArrayRef<Expr> variables,
                                                ArrayRef<Expr> inputs)>;
  /// An `llm.recurrence` on a new state, whose body is `step`. Gives its
  /// `outputs` matrices.
  SmallVector<Value> recurrence(ArrayRef<float> initial, ValueRange inputs,
                                size_t outputs, StepFn step);
  /// In the last layer, narrows these and all later activations to the rows
  /// whose logits are wanted. The others matter only to caches and states.
  void keepWantedRows(ArrayRef<Value *> matrices);

  /// Applies `formula` to each element. A vector is repeated for each row.
  Value map(ValueRange inputs, function_ref<Expr(ArrayRef<Expr>)> formula);
  Value add(Value lhs, Value rhs);

  const ModelShape &getShape() const { return shape; }
  /// These two are the fields of `#llm.model`.
  bool isRecurrent() const;
  int64_t getShortContext() const { return shortContext; }
  /// The scheme that the checkpoint came with, or empty.
  StringRef getQuantization() const { return loader.getStorage().scheme; }
  func::FuncOp getFunction() const { return function; }

private:
  enum Argument { Tokens, Positions, Sequences, PageTable, Wanted, FirstCache };

  /// The size of the last axis.
  static int64_t getColumns(Value value);
  void setScope(const Twine &name);
  /// The type of an activation whose rows have these sizes.
  RankedTensorType getRowsType(ArrayRef<int64_t> sizes);
  Value empty(RankedTensorType type);
  /// Like `map`, for any result, which needs no inputs.
  Value
  generate(RankedTensorType type, ValueRange inputs,
           function_ref<Expr(ImplicitLocOpBuilder &, ArrayRef<Expr>)> formula);
  /// An activation with rows of these `sizes`. `getColumn` maps a place in such
  /// a row to the column of `matrix` that it takes.
  Value takeColumns(Value matrix, ArrayRef<int64_t> sizes,
                    function_ref<Expr(ArrayRef<Expr>)> getColumn);
  Value weight(const std::string &name, ArrayRef<int64_t> sizes) {
    return loader.loadTensor(name, sizes);
  }
  /// A float tensor, or a `!llm.quantized`.
  Value matrix(const std::string &name, int64_t outputs, int64_t inputs,
               WeightLoader::Role role) {
    return loader.assemble(loader.loadMatrix(name, outputs, inputs, role));
  }
  EmbeddingOp gather(Value table, Argument ids);
  Value matmul(Value input, Value weight, bool transposed);
  /// The columns `order` of `input`.
  Value reorder(Value input, Value order);
  Value rotate(Value heads, const Rope &rope);
  /// A new argument, and a last entry of `caches` for its new value.
  Value addCache(Type type);

  ImplicitLocOpBuilder builder;
  const Checkpoint &checkpoint;
  FirstError &errors;
  WeightLoader loader;
  ModelShape shape{};
  func::FuncOp function;
  /// The number of rows in an activation.
  Value rows;
  /// The embedding table, if the head shares it.
  Value tiedHead;
  std::string headName;
  /// The results of `reorder`, which projections of one input share.
  DenseMap<std::pair<Value, Value>, Value> reordered;
  /// The caches and states that the function returns.
  SmallVector<Value> caches;
  /// The argument with each token's sequence's length, once a rope needs it.
  Value lengths;
  int64_t layer = 0, shortContext = 0;
};

/// The positions in a page of a cache or a state.
constexpr int64_t kPageSize = 32;

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_MODELBUILDER_H
