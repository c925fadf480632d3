//===- ModelBuilder.cpp - The parts that families share -------------------===//

#include "ModelBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::llm;

static constexpr int64_t kDynamic = ShapedType::kDynamic;
using Role = WeightLoader::Role;

ModelShape ModelShape::read(const Config &config, StringRef positionsKey) {
  StringRef usual = "max_position_embeddings";
  return {.layers = config.getSize("num_hidden_layers", {}, Config::kMaxLayers),
          .hidden = config.getSize("hidden_size"),
          .vocabulary = config.getSize("vocab_size"),
          .positions = config.getSize(
              !config.has(usual) && config.has(positionsKey) ? positionsKey
                                                             : usual)};
}

int64_t llm::readHeadSize(const Config &config, StringRef hiddenKey,
                          StringRef headsKey) {
  int64_t hidden = config.getSize(hiddenKey);
  int64_t heads = config.getSize(headsKey, {}, Config::kMaxHeads);
  config.requireMultiple(hiddenKey, hidden, headsKey, heads);
  if (hidden / heads <= kMaxHeadSize)
    return hidden / heads;
  config.fail(hiddenKey, "implies heads of size " + Twine(hidden / heads) +
                             ", but the limit is " + Twine(kMaxHeadSize));
  return 1;
}

int64_t ModelBuilder::getColumns(Value value) {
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

std::string ModelBuilder::findPrefix(ArrayRef<StringRef> prefixes,
                                     StringRef name) const {
  for (StringRef prefix : prefixes)
    if (checkpoint.contains((prefix + name + ".weight").str()))
      return prefix.str();
  return prefixes.front().str();
}

void ModelBuilder::setScope(const Twine &name) {
  builder.setLoc(NameLoc::get(builder.getStringAttr(name)));
}

RankedTensorType ModelBuilder::getRowsType(ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> all{kDynamic};
  llvm::append_range(all, sizes);
  return RankedTensorType::get(all, builder.getF32Type());
}

Value ModelBuilder::empty(RankedTensorType type) {
  return tensor::EmptyOp::create(
      builder, type, type.hasStaticShape() ? ValueRange() : ValueRange(rows));
}

EmbeddingOp ModelBuilder::gather(Value table, Argument ids) {
  return EmbeddingOp::create(builder, getRowsType(getColumns(table)), table,
                             function.getArgument(ids));
}

Value ModelBuilder::begin(const ModelShape &modelShape,
                          const std::string &embedding, const std::string &head,
                          bool tied) {
  shape = modelShape;
  headName = head;
  auto list = RankedTensorType::get({kDynamic}, builder.getI32Type());
  SmallVector<Type> inputs(FirstCache, list);
  inputs[PageTable] = list.clone({kDynamic, kDynamic});
  function = func::FuncOp::create(builder, "forward",
                                  builder.getFunctionType(inputs, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());

  // As in transformers, a tied pair may be stored under either name, and a head
  // that is stored with other values is not tied after all.
  std::string name = embedding;
  if (tied && checkpoint.contains(head + ".weight")) {
    if (checkpoint.contains(name + ".weight"))
      errors.report(checkpoint.areEqual(name + ".weight", head + ".weight")
                        .moveInto(tied));
    else
      name = head;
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

Value ModelBuilder::head(Value hidden) {
  setScope("head");
  Value table =
      tiedHead ? tiedHead
               : matrix(headName, shape.vocabulary, shape.hidden, Role::Head);
  return matmul(hidden, table, /*transposed=*/true);
}

Value ModelBuilder::vector(const std::string &name, ArrayRef<int64_t> sizes) {
  Value stored = weight(name, sizes);
  return tensor::createCanonicalRankReducingExtractSliceOp(
      builder, builder.getLoc(), stored,
      cast<RankedTensorType>(stored.getType()).clone(sizes.back()));
}

Value ModelBuilder::embedPositions(const std::string &name) {
  EmbeddingOp lookup = gather(
      weight(name + ".weight", {shape.positions, shape.hidden}), Positions);
  LLMDialect::KeepFloatAttrHelper(builder.getContext())
      .setAttr(lookup, builder.getUnitAttr());
  return lookup;
}

Value ModelBuilder::rmsNorm(Value input, const std::string &name,
                            double epsilon, double offset) {
  Value scale = weight(name + ".weight", getColumns(input));
  if (offset != 0 && !loader.getStorage().isGGUF)
    scale = map(scale, [&](ArrayRef<Expr> e) { return e[0] + offset; });
  return RmsNormOp::create(builder, input, scale,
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
  if (Value order = loader.getOrder(weight))
    input = reorder(input, order);
  if (auto type = dyn_cast<QuantizedType>(weight.getType()))
    return QuantizedMatmulOp::create(builder, getRowsType(type.getRows()),
                                     input, weight, Activations::F32);
  Value zero = arith::ConstantOp::create(builder, builder.getF32FloatAttr(0));
  Value result = empty(getRowsType(
      cast<ShapedType>(weight.getType()).getDimSize(transposed ? 0 : 1)));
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

Value ModelBuilder::reorder(Value input, Value order) {
  Value &result = reordered[{input, order}];
  if (result)
    return result;
  int64_t columns = getColumns(input);
  return result = generate(
             getRowsType(columns), {},
             [&](ImplicitLocOpBuilder &b, ArrayRef<Expr>) {
               Value row = linalg::IndexOp::create(b, 0),
                     column = linalg::IndexOp::create(b, 1);
               Expr source(b, tensor::ExtractOp::create(b, order, column));
               // Random weights, and damaged ones, hold any number.
               column = clamp(source, 0, columns - 1).toIndex();
               return Expr(b, tensor::ExtractOp::create(
                                  b, input, ValueRange{row, column}));
             });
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
                      const char *fusedName, bool hasBias, bool fused) {
  SmallVector<Value> results;
  if (!fused && !loader.getStorage().isMLC) {
    for (auto [name, outputs] : parts)
      results.push_back(linear(input, prefix + name, outputs, hasBias));
    return results;
  }

  std::string name = prefix + fusedName;
  int64_t total = llvm::sum_of(llvm::make_second_range(parts), int64_t{0});
  StoredMatrix whole =
      loader.loadMatrix(name, total, getColumns(input), Role::Projection);
  Value bias = hasBias ? weight(name + ".bias", total) : Value();
  // A block of scales may span two parts, and then the product is cut instead.
  Value product;
  if (whole.block[0] > 1 && whole.block[0] < total)
    product = matmul(input, loader.assemble(whole), /*transposed=*/true);
  int64_t first = 0;
  for (int64_t outputs : llvm::make_second_range(parts)) {
    Value result =
        product
            ? takeColumns(product, outputs,
                          [&](ArrayRef<Expr> i) { return i[0] + first; })
            : matmul(input,
                     loader.assemble(loader.sliceRows(whole, first, outputs)),
                     /*transposed=*/true);
    results.push_back(bias ? add(result, loader.slice(bias, 0, first, outputs))
                           : result);
    first += outputs;
  }
  return results;
}

SmallVector<Value> ModelBuilder::conv1d(Value input, const std::string &name,
                                        int64_t outputs, int64_t parts) {
  // These formats store it as any other projection.
  if (loader.getStorage().isGGUF || loader.getStorage().packing)
    return linears(
        input, name,
        SmallVector<std::pair<const char *, int64_t>>(parts, {"", outputs}), "",
        /*hasBias=*/true, /*fused=*/true);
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

void ModelBuilder::keepWantedRows(ArrayRef<Value *> matrices) {
  if (layer + 1 != shape.layers)
    return;
  rows = tensor::DimOp::create(builder, function.getArgument(Wanted), 0);
  for (Value *matrix : matrices)
    *matrix = gather(*matrix, Wanted);
}

Value ModelBuilder::generate(
    RankedTensorType type, ValueRange inputs,
    function_ref<Expr(ImplicitLocOpBuilder &, ArrayRef<Expr>)> formula) {
  int64_t rank = type.getRank();
  SmallVector<AffineMap> maps;
  for (Type input : inputs.getTypes())
    maps.push_back(AffineMap::getMinorIdentityMap(
        rank, cast<ShapedType>(input).getRank(), builder.getContext()));
  maps.push_back(builder.getMultiDimIdentityMap(rank));
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  auto body = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder inner(loc, nested);
    SmallVector<Expr> operands;
    for (Value element : elements.drop_back())
      operands.push_back(Expr(inner, element).toF32());
    linalg::YieldOp::create(inner, Value(formula(inner, operands)));
  };
  return linalg::GenericOp::create(builder, type, inputs, empty(type), maps,
                                   iterators, body)
      .getResult(0);
}

Value ModelBuilder::takeColumns(Value matrix, ArrayRef<int64_t> sizes,
                                function_ref<Expr(ArrayRef<Expr>)> getColumn) {
  auto take = [&](ImplicitLocOpBuilder &b, ArrayRef<Expr>) {
    SmallVector<Expr> indices;
    for (size_t axis = 0; axis <= sizes.size(); ++axis)
      indices.emplace_back(b, linalg::IndexOp::create(b, axis));
    Value column = getColumn(ArrayRef(indices).drop_front());
    return Expr(b, tensor::ExtractOp::create(b, matrix,
                                             ValueRange{indices[0], column}));
  };
  return generate(getRowsType(sizes), {}, take);
}

Value ModelBuilder::map(ValueRange inputs,
                        function_ref<Expr(ArrayRef<Expr>)> formula) {
  auto type = RankedTensorType::get(
      cast<ShapedType>(inputs.front().getType()).getShape(),
      builder.getF32Type());
  return generate(type, inputs, [&](ImplicitLocOpBuilder &, ArrayRef<Expr> e) {
    return formula(e);
  });
}

Value ModelBuilder::add(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ArrayRef<Expr> x) { return x[0] + x[1]; });
}
