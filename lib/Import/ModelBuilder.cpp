//===- ModelBuilder.cpp - The parts that families share -------------------===//

#include "ModelBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kDynamic = ShapedType::kDynamic;
static constexpr const char *kHead = "lm_head";
using Role = WeightLoader::Role;

static int64_t getColumns(Value value) {
  if (auto quantized = dyn_cast<QuantizedType>(value.getType()))
    return quantized.getColumns();
  return cast<ShapedType>(value.getType()).getShape().back();
}

ModelBuilder::ModelBuilder(ModuleOp module, const Checkpoint &checkpoint,
                           Storage storage, FirstError &errors)
    : builder(
          ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody())),
      checkpoint(checkpoint), errors(errors),
      loader(builder, checkpoint, std::move(storage), errors) {}

std::string ModelBuilder::findPrefix(StringRef prefix, StringRef name) const {
  return checkpoint.contains((name + ".weight").str()) ? "" : prefix.str();
}

void ModelBuilder::setScope(const Twine &name) {
  builder.setLoc(NameLoc::get(builder.getStringAttr(name)));
}

RankedTensorType ModelBuilder::getMatrixType(int64_t columns) {
  return RankedTensorType::get({kDynamic, columns}, builder.getF32Type());
}

Value ModelBuilder::empty(int64_t columns) {
  return tensor::EmptyOp::create(builder, getMatrixType(columns), rows);
}

EmbeddingOp ModelBuilder::gather(Value table, Argument ids) {
  return EmbeddingOp::create(builder, getMatrixType(getColumns(table)), table,
                             function.getArgument(ids));
}

Value ModelBuilder::begin(const ModelShape &modelShape,
                          const std::string &embedding, bool tied) {
  shape = modelShape;
  if (shape.headSize > kMaxHeadSize) {
    errors.report(llvm::createStringError(
        "config.json implies heads of size " + Twine(shape.headSize) +
        ", but the limit is " + Twine(kMaxHeadSize)));
    shape.headSize = 1;
  }
  auto list = RankedTensorType::get({kDynamic}, builder.getI32Type());
  SmallVector<Type> inputs(FirstCache, list);
  inputs[PageTable] = list.clone({kDynamic, kDynamic});
  SmallVector<Type> outputs{getMatrixType(shape.vocabulary)};
  Type cache = KVCacheType::get(getContext(), shape.kvHeads, shape.headSize,
                                builder.getF32Type(), kPageSize);
  inputs.append(shape.layers, cache);
  outputs.append(shape.layers, cache);
  function = func::FuncOp::create(builder, "forward",
                                  builder.getFunctionType(inputs, outputs));
  builder.setInsertionPointToStart(function.addEntryBlock());
  llvm::append_range(caches, function.getArguments().drop_front(FirstCache));

  // As in transformers, a tied pair may be stored under either name, and a head
  // that is stored with other values is not tied after all.
  std::string name = embedding, head = kHead + std::string(".weight");
  if (tied && checkpoint.contains(head)) {
    if (checkpoint.contains(name + ".weight"))
      errors.report(checkpoint.areEqual(name + ".weight", head).moveInto(tied));
    else
      name = kHead;
  }

  setScope("embedding");
  rows = tensor::DimOp::create(builder, function.getArgument(Tokens), 0);
  Value table = matrix(name, shape.vocabulary, shape.hidden, Role::Embedding);
  if (tied)
    tiedHead = table;
  return gather(table, Tokens);
}

void ModelBuilder::beginLayer(int64_t index) {
  layer = index;
  setScope("layer " + Twine(index));
}

void ModelBuilder::finish(Value hidden) {
  setScope("head");
  Value table = tiedHead
                    ? tiedHead
                    : matrix(kHead, shape.vocabulary, shape.hidden, Role::Head);
  SmallVector<Value> results{matmul(hidden, table, /*transposed=*/true)};
  results.append(caches);
  func::ReturnOp::create(builder, results);
}

Value ModelBuilder::embedPositions(const std::string &name) {
  EmbeddingOp lookup = gather(
      weight(name + ".weight", {shape.positions, shape.hidden}), Positions);
  LLMDialect::KeepFloatAttrHelper(getContext())
      .setAttr(lookup, builder.getUnitAttr());
  return lookup;
}

Value ModelBuilder::rmsNorm(Value input, const std::string &name,
                            double epsilon) {
  return RmsNormOp::create(builder, input,
                           weight(name + ".weight", getColumns(input)),
                           builder.getF32FloatAttr(epsilon));
}

Value ModelBuilder::layerNorm(Value input, const std::string &name,
                              double epsilon) {
  Value scale = weight(name + ".weight", getColumns(input));
  Value bias = weight(name + ".bias", getColumns(input));
  return LayerNormOp::create(builder, input, scale, bias,
                             builder.getF32FloatAttr(epsilon));
}

Value ModelBuilder::matmul(Value input, Value weight, bool transposed) {
  if (auto type = dyn_cast<QuantizedType>(weight.getType()))
    return QuantizedMatmulOp::create(builder, getMatrixType(type.getRows()),
                                     input, weight, Activations::F32);
  Value zero = arith::ConstantOp::create(builder, builder.getF32FloatAttr(0));
  Value result =
      empty(cast<ShapedType>(weight.getType()).getDimSize(transposed ? 0 : 1));
  result = linalg::FillOp::create(builder, zero, result).getResult(0);
  auto product = linalg::MatmulOp::create(builder, ValueRange{input, weight},
                                          ValueRange{result});
  if (transposed) {
    SmallVector<AffineMap> maps = product.getIndexingMapsArray();
    maps[1] = maps[1].getSubMap({1, 0});
    product.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  }
  return product.getResult(0);
}

Value ModelBuilder::linear(Value input, const std::string &name,
                           int64_t outputs, bool hasBias) {
  Value result =
      matmul(input, matrix(name, outputs, getColumns(input), Role::Projection),
             /*transposed=*/true);
  return hasBias ? add(result, weight(name + ".bias", outputs)) : result;
}

SmallVector<Value>
ModelBuilder::linears(Value input, const std::string &prefix,
                      ArrayRef<std::pair<const char *, int64_t>> parts,
                      const char *fusedName, bool hasBias) {
  SmallVector<Value> results;
  if (!loader.getStorage().isMLC) {
    for (auto [name, outputs] : parts)
      results.push_back(linear(input, prefix + name, outputs, hasBias));
    return results;
  }

  std::string name = prefix + fusedName;
  int64_t total = llvm::sum_of(llvm::make_second_range(parts), int64_t{0});
  StoredMatrix whole =
      loader.loadMatrix(name, total, getColumns(input), Role::Projection);
  Value bias = hasBias ? weight(name + ".bias", total) : Value();
  int64_t first = 0;
  for (int64_t outputs : llvm::make_second_range(parts)) {
    Value result =
        matmul(input, loader.assemble(loader.sliceRows(whole, first, outputs)),
               /*transposed=*/true);
    results.push_back(bias ? add(result, loader.slice(bias, 0, first, outputs))
                           : result);
    first += outputs;
  }
  return results;
}

SmallVector<Value> ModelBuilder::conv1d(Value input, const std::string &name,
                                        int64_t outputs, int64_t parts) {
  Value whole = weight(name + ".weight", {getColumns(input), parts * outputs});
  Value bias = weight(name + ".bias", parts * outputs);
  SmallVector<Value> results;
  for (int64_t first = 0; first < parts * outputs; first += outputs) {
    Value product = matmul(input, loader.slice(whole, 1, first, outputs),
                           /*transposed=*/false);
    results.push_back(add(product, loader.slice(bias, 0, first, outputs)));
  }
  return results;
}

static SmallVector<ReassociationIndices> getHeadAxes() { return {{0}, {1, 2}}; }

Value ModelBuilder::splitHeads(Value matrix) {
  int64_t heads = getColumns(matrix) / shape.headSize;
  SmallVector<OpFoldResult> sizes{rows, builder.getIndexAttr(heads),
                                  builder.getIndexAttr(shape.headSize)};
  auto type = RankedTensorType::get({kDynamic, heads, shape.headSize},
                                    builder.getF32Type());
  return tensor::ExpandShapeOp::create(builder, type, matrix, getHeadAxes(),
                                       sizes);
}

Value ModelBuilder::attention(Value query, Value key, Value value,
                              std::optional<Rope> rope,
                              std::optional<float> scale) {
  Value table = function.getArgument(PageTable),
        sequences = function.getArgument(Sequences),
        positions = function.getArgument(Positions);
  for (Value *matrix : {&query, &key, &value})
    *matrix = splitHeads(*matrix);
  if (rope)
    for (Value *heads : {&query, &key})
      *heads = RopeOp::create(builder, *heads, positions, rope->base,
                              rope->frequencies);

  Value &cache = caches[layer];
  cache = KVAppendOp::create(builder, cache, table, sequences, positions, key,
                             value);
  Value result =
      AttentionOp::create(builder, query, /*key=*/Value(), /*value=*/Value(),
                          cache, table, sequences, positions, /*mask=*/Value(),
                          /*causal=*/true, /*window=*/IntegerAttr(),
                          scale ? builder.getF32FloatAttr(*scale) : FloatAttr(),
                          /*soft_cap=*/FloatAttr());
  return tensor::CollapseShapeOp::create(builder, result, getHeadAxes());
}

void ModelBuilder::keepWantedRows(Value &residual, Value &attended) {
  if (layer + 1 != shape.layers)
    return;
  rows = tensor::DimOp::create(builder, function.getArgument(Wanted), 0);
  residual = gather(residual, Wanted);
  attended = gather(attended, Wanted);
}

Value ModelBuilder::map(ValueRange inputs,
                        function_ref<Expr(ArrayRef<Expr>)> formula) {
  SmallVector<AffineMap> maps;
  for (Type type : inputs.getTypes())
    maps.push_back(AffineMap::getMinorIdentityMap(
        2, cast<ShapedType>(type).getRank(), getContext()));
  maps.push_back(builder.getMultiDimIdentityMap(2));
  Value result = empty(getColumns(inputs.front()));
  SmallVector<utils::IteratorType> iterators(2, utils::IteratorType::parallel);
  auto body = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder inner(loc, nested);
    SmallVector<Expr> operands;
    for (Value element : elements.drop_back())
      operands.push_back(Expr(inner, element).toF32());
    linalg::YieldOp::create(inner, Value(formula(operands)));
  };
  return linalg::GenericOp::create(builder, result.getType(), inputs, result,
                                   maps, iterators, body)
      .getResult(0);
}

Value ModelBuilder::add(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ArrayRef<Expr> x) { return x[0] + x[1]; });
}
