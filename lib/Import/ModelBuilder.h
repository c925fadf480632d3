//===- ModelBuilder.h - The parts that families share -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_MODELBUILDER_H
#define LLMDIALECT_LIB_IMPORT_MODELBUILDER_H

#include "LLMDialect/Numerics/Expr.h"
#include "WeightLoader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::llm {

/// The sizes that fix a model's signature.
struct ModelShape {
  int64_t layers, hidden, kvHeads, headSize, vocabulary, positions;
  /// Whether positions index a table, and so cannot exceed `positions`.
  bool hasPositionTable = false;
};

/// The attributes of `llm.rope`. One of the two is set.
struct Rope {
  static Rope read(MLIRContext *context, const Config &config,
                   const ModelShape &shape);

  FloatAttr base;
  DenseF32ArrayAttr frequencies;
};

using ActivationFn = Expr (*)(Expr);
/// The function that the setting `key` names.
ActivationFn readActivation(const Config &config, StringRef key,
                            StringRef fallback);

/// Builds the function `forward`. Activations are f32 matrices with a row for
/// each token. A part called `name` has the tensors `name.weight` and
/// `name.bias`.
class ModelBuilder {
public:
  ModelBuilder(ModuleOp module, const Checkpoint &checkpoint, Storage storage,
               FirstError &errors);

  MLIRContext *getContext() const { return builder.getContext(); }
  /// `prefix`, unless the checkpoint was saved without the head and so has the
  /// part `name` without it.
  std::string findPrefix(StringRef prefix, StringRef name) const;

  /// Starts the function and gives the tokens' embeddings. If the head is
  /// `tied`, it uses the same table.
  Value begin(const ModelShape &shape, const std::string &embedding, bool tied);
  /// Ops from here on belong to this layer, and use its cache.
  void beginLayer(int64_t index);
  /// Applies the head and ends the function.
  void finish(Value hidden);

  /// The rows of the table `name` at the tokens' positions.
  Value embedPositions(const std::string &name);
  Value rmsNorm(Value input, const std::string &name, double epsilon);
  Value layerNorm(Value input, const std::string &name, double epsilon);
  /// A projection whose weight is `[outputs, inputs]`.
  Value linear(Value input, const std::string &name, int64_t outputs,
               bool hasBias);
  /// Several such projections of one input, by name and outputs. MLC-LLM stores
  /// them one above another, as `fusedName`. All names follow `prefix`.
  SmallVector<Value> linears(Value input, const std::string &prefix,
                             ArrayRef<std::pair<const char *, int64_t>> parts,
                             const char *fusedName, bool hasBias);
  /// `parts` projections with biases, stored side by side as one
  /// `[inputs, parts * outputs]` weight.
  SmallVector<Value> conv1d(Value input, const std::string &name,
                            int64_t outputs, int64_t parts = 1);
  /// Appends to the layer's cache, and attends to it.
  Value attention(Value query, Value key, Value value, std::optional<Rope> rope,
                  std::optional<float> scale = {});
  /// In the last layer, narrows these and all later activations to the rows
  /// whose logits are wanted. The others matter only to the cache.
  void keepWantedRows(Value &residual, Value &attended);

  /// Applies `formula` to each element. A vector is repeated for each row.
  Value map(ValueRange inputs, function_ref<Expr(ArrayRef<Expr>)> formula);
  Value add(Value lhs, Value rhs);

  const ModelShape &getShape() const { return shape; }
  /// The scheme that the checkpoint came with, or empty.
  StringRef getQuantization() const { return loader.getStorage().scheme; }
  func::FuncOp getFunction() const { return function; }

private:
  enum Argument { Tokens, Positions, Sequences, PageTable, Wanted, FirstCache };

  void setScope(const Twine &name);
  RankedTensorType getMatrixType(int64_t columns);
  Value empty(int64_t columns);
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
  Value splitHeads(Value matrix);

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
  SmallVector<Value> caches;
  int64_t layer = 0;
};

/// The positions in a page of the KV cache.
constexpr int64_t kPageSize = 32;

void buildLlama(const Config &config, ModelBuilder &model);
void buildGPT2(const Config &config, ModelBuilder &model);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_MODELBUILDER_H
