//===- Mixing.cpp - The parts through which tokens see earlier ones -------===//

#include "ModelBuilder.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

static SmallVector<ReassociationIndices> getHeadAxes() { return {{0}, {1, 2}}; }

static Expr getIndex(ImplicitLocOpBuilder &b, unsigned axis) {
  return {b, linalg::IndexOp::create(b, axis)};
}

Value ModelBuilder::splitHeads(Value matrix, int64_t size) {
  int64_t heads = getColumns(matrix) / size;
  SmallVector<OpFoldResult> sizes{rows, builder.getIndexAttr(heads),
                                  builder.getIndexAttr(size)};
  return tensor::ExpandShapeOp::create(builder, getRowsType({heads, size}),
                                       matrix, getHeadAxes(), sizes);
}

SmallVector<Value> ModelBuilder::dealHeads(Value matrix, int64_t size,
                                           int64_t parts) {
  int64_t heads = getColumns(matrix) / size / parts;
  return llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) {
    return takeColumns(matrix, {heads, size}, [&](ArrayRef<Expr> i) {
      Expr head = loader.getStorage().isGGUF ? i[0] + part * heads
                                             : i[0] * parts + part;
      return head * size + i[1];
    });
  });
}

Value ModelBuilder::addCache(Type type) {
  Value cache = function.front().insertArgument(FirstCache + caches.size(),
                                                type, function.getLoc());
  return caches.emplace_back(cache);
}

Value ModelBuilder::rotate(Value heads, const Rope &rope) {
  auto apply = [&](ArrayRef<float> frequencies) -> Value {
    bool isPlain = llvm::equal(
        frequencies,
        RopeOp::computeFrequencies(rope.base, getColumns(heads) / 2));
    return RopeOp::create(builder, heads, function.getArgument(Positions),
                          isPlain ? builder.getF32FloatAttr(rope.base)
                                  : FloatAttr(),
                          isPlain ? DenseF32ArrayAttr()
                                  : builder.getDenseF32ArrayAttr(frequencies),
                          loader.getStorage().interleavesPairs);
  };
  Value rotated = apply(rope.frequencies);
  if (!rope.shortContext || rope.longFrequencies == rope.frequencies)
    return rotated;

  if (!lengths)
    lengths = function.front().addArgument(
        function.getArgument(Tokens).getType(), function.getLoc());
  else if (shortContext != rope.shortContext)
    errors.report(llvm::createStringError("the ropes of config.json differ in "
                                          "'original_max_position_embeddings', "
                                          "which is not supported"));
  shortContext = rope.shortContext;
  return map({rotated, apply(rope.longFrequencies)}, [&](ArrayRef<Expr> e) {
    ImplicitLocOpBuilder &b = e[0].getBuilder();
    Expr length(b, tensor::ExtractOp::create(b, lengths, {getIndex(b, 0)}));
    return select(length > shortContext, e[1], e[0]);
  });
}

Value ModelBuilder::attention(Value query, Value key, Value value,
                              const Attention &settings) {
  int64_t size = getColumns(query);
  std::optional<double> scale = settings.scale;
  if (const std::optional<Rope> &rope = settings.rope) {
    query = rotate(query, *rope);
    key = rotate(key, *rope);
    // Only products of queries and keys matter, so the keys need no scaling.
    double gain = rope->magnitude * rope->magnitude;
    int64_t rotated = 2 * std::ssize(rope->frequencies);
    if (gain != 1 && rotated == size)
      scale = scale.value_or(1 / std::sqrt(size)) * gain;
    else if (gain != 1)
      query = map(query, [&](ArrayRef<Expr> e) {
        Expr rotates = getIndex(e[0].getBuilder(), 2) < rotated;
        return select(rotates, e[0] * gain, e[0]);
      });
  }

  Value table = function.getArgument(PageTable),
        sequences = function.getArgument(Sequences),
        positions = function.getArgument(Positions);
  Value cache = addCache(builder.getType<KVCacheType>(
      cast<ShapedType>(key.getType()).getDimSize(1), size, builder.getF32Type(),
      kPageSize));
  cache = caches.back() = KVAppendOp::create(builder, cache, table, sequences,
                                             positions, key, value);
  auto toAttr = [&](std::optional<double> number) {
    return number ? builder.getF32FloatAttr(*number) : FloatAttr();
  };
  IntegerAttr window;
  if (settings.window)
    window = builder.getI32IntegerAttr(static_cast<int32_t>(*settings.window));
  Value result = AttentionOp::create(
      builder, query, /*key=*/Value(), /*value=*/Value(), cache, table,
      sequences, positions, /*mask=*/Value(), /*causal=*/true, window,
      toAttr(scale), toAttr(settings.softCap));
  return tensor::CollapseShapeOp::create(builder, result, getHeadAxes());
}

SmallVector<Value> ModelBuilder::recurrence(ArrayRef<float> initial,
                                            ValueRange inputs, size_t outputs,
                                            StepFn step) {
  int64_t channels = getColumns(inputs.front());
  Value state = addCache(getRowsType({std::ssize(initial), channels}));
  auto op = RecurrenceOp::create(
      builder, state.getType(),
      SmallVector<Type>(outputs, getRowsType(channels)), state,
      function.getArgument(PageTable), function.getArgument(Sequences),
      function.getArgument(Positions), inputs, initial, kPageSize);
  caches.back() = op.getNewState();

  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&op.getBody());
  SmallVector<Expr> arguments;
  while (arguments.size() < initial.size() + inputs.size())
    arguments.emplace_back(
        builder, body->addArgument(builder.getF32Type(), op.getLoc()));
  YieldOp::create(builder, llvm::to_vector_of<Value>(step(
                               ArrayRef(arguments).take_front(initial.size()),
                               ArrayRef(arguments).take_back(inputs.size()))));
  return op.getOutputs();
}

bool ModelBuilder::isRecurrent() const {
  return llvm::any_of(
      caches, [](Value cache) { return cache.getDefiningOp<RecurrenceOp>(); });
}

void ModelBuilder::finish(Value logits) {
  SmallVector<Value> results{logits};
  results.append(caches);
  func::ReturnOp::create(builder, results);
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  for (auto [i, cache] : llvm::enumerate(caches))
    if (isa<TensorType>(cache.getType()))
      function.setArgAttr(
          FirstCache + i,
          bufferization::BufferizationDialect::kWritableAttrName,
          builder.getBoolAttr(true));
}
