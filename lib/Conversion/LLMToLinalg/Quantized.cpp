//===- Quantized.cpp - Quantized matrices as plain tensors ----------------===//
//
// With a coded scheme a matrix is its codes, `[rows, groups, group]` with a
// byte for each, and its scales, `[rows, groups]`; then, if the scheme has
// them, offsets like the scales and factors like the codes. With any other it
// is its elements, `[rows, columns]`.
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Numerics/ScaleSearch.h"
#include "LLMDialect/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::llm;

static SmallVector<RankedTensorType> getStorageTypes(QuantizedType type) {
  SchemeAttr scheme = type.getScheme();
  int64_t rows = type.getRows();
  int64_t groups = type.getGroupsPerRow();
  if (!scheme.isCoded())
    return {RankedTensorType::get({rows, type.getColumns()},
                                  scheme.getElementType())};
  Type byte = IntegerType::get(type.getContext(), 8);
  SmallVector<RankedTensorType> types{
      RankedTensorType::get({rows, groups, scheme.getGroupSize()}, byte),
      RankedTensorType::get({rows, groups}, scheme.getScaleType())};
  if (scheme.hasOffsets())
    types.push_back(types[1].clone(PanelLayout(type).getOffsetType()));
  if (int64_t factors = scheme.getNumFactors())
    types.push_back(RankedTensorType::get({rows, groups, factors}, byte));
  return types;
}

/// The value of the code at `index` in a group, given that group's scale.
static Expr dequantizeByte(TensorBuilder &b, SchemeAttr scheme,
                           ValueRange storage, Expr row, Expr group, Expr index,
                           Expr code, Expr scale) {
  StoredAffine stored{scale};
  if (scheme.hasOffsets())
    stored.offset = b.extract(storage[2], {row, group});
  if (scheme.getNumFactors()) {
    Expr span = index / scheme.getSpan();
    stored.scaleFactor = b.extract(storage.back(), {row, group, span});
    if (scheme.hasOffsets())
      stored.offsetFactor = b.extract(
          storage.back(), {row, group, span + scheme.getSpansPerGroup()});
  }
  return dequantize(scheme, code.zeroExtend(b.getI32Type()),
                    computeAffine(scheme, stored));
}

/// An element of a quantized matrix, or of a plain one, of type `type`.
static Expr loadElement(TensorBuilder &b, Type type, ValueRange storage,
                        Expr row, Expr column) {
  auto quantized = dyn_cast<QuantizedType>(type);
  if (!quantized || !quantized.getScheme().isCoded())
    return b.extract(storage[0], {row, column});
  SchemeAttr scheme = quantized.getScheme();
  Expr group = column / scheme.getGroupSize();
  Expr index = column % scheme.getGroupSize();
  Expr code = b.extract(storage[0], {row, group, index});
  return dequantizeByte(b, scheme, storage, row, group, index, code,
                        b.extract(storage[1], {row, group}));
}

/// Cuts the rows of `matrix` into the padded f32 groups of a `type`'s rows.
static Value splitIntoGroups(TensorBuilder &b, Value matrix,
                             QuantizedType type) {
  int64_t rows = cast<RankedTensorType>(matrix.getType()).getDimSize(0);
  int64_t size = type.getScheme().getGroupSize();
  Value groups =
      emptyF32(b, {rows, type.getGroupsPerRow(), size}, b.size(matrix, 0));
  return b.generic({}, {groups, {0, 1, 2}}, [&](ArrayRef<Expr>) {
    Expr column = b.loopIndex(1) * size;
    column = column + b.loopIndex(2);
    Expr element = b.extract(
        matrix, {b.loopIndex(0), minimum(column, type.getColumns() - 1)});
    return select(column < type.getColumns(), element.toF32(), 0);
  });
}

/// Folds `update` over each group, starting from zero.
static Value reduceGroups(TensorBuilder &b, Value groups,
                          function_ref<Expr(Expr, Expr)> update) {
  ArrayRef<int64_t> shape = cast<RankedTensorType>(groups.getType()).getShape();
  Value zeros = b.fill(emptyF32(b, shape.drop_back(), b.size(groups, 0)), 0);
  return b.generic({{groups, {0, 1, 2}}}, {zeros, {0, 1}},
                   [&](ArrayRef<Expr> x) { return update(x[1], x[0]); });
}

static Replacements searchGroups(TensorBuilder &b, Value groups,
                                 QuantizedType type) {
  SchemeAttr scheme = type.getScheme();
  SmallVector<RankedTensorType> types = getStorageTypes(type);
  auto search = [&](function_ref<Expr(const ScaleSearch &)> choose) {
    Expr row = b.loopIndex(0), group = b.loopIndex(1);
    auto load = [&](Expr i) { return b.extract(groups, {row, group, i}); };
    return choose({scheme, Expr::constant(b, b.getF32Type(), 0), load});
  };
  Value scales =
      b.generic({}, {b.empty(types[1]), {0, 1}}, [&](ArrayRef<Expr>) {
        return search(std::mem_fn(&ScaleSearch::chooseScale));
      });
  Value factors = b.generic({{scales, {0, 1}}}, {b.empty(types[2]), {0, 1, 2}},
                            [&](ArrayRef<Expr> x) {
                              Expr span = b.loopIndex(2);
                              return search([&](const ScaleSearch &group) {
                                return group.chooseFactor(span, x[0]);
                              });
                            });
  Value codes =
      b.generic({{groups, {0, 1, 2}}, {scales, {0, 1}}},
                {b.empty(types[0]), {0, 1, 2}}, [&](ArrayRef<Expr> x) {
                  Expr factor =
                      b.extract(factors, {b.loopIndex(0), b.loopIndex(1),
                                          b.loopIndex(2) / scheme.getSpan()});
                  return computeSearchedCode(scheme, x[0], x[1], factor);
                });
  return {{codes, scales, factors}};
}

static Replacements lowerBalance(TensorBuilder &b, BalanceOp,
                                 Expanded<BalanceOp> operands) {
  return {
      {multiplyByBalance(b, operands.getInput()[0], operands.getGain()[0])}};
}

static Replacements lowerQuantize(TensorBuilder &b, QuantizeOp op,
                                  Expanded<QuantizeOp> operands) {
  Value input = operands.getInput()[0];
  SchemeAttr scheme = op.getType().getScheme();
  SmallVector<RankedTensorType> types = getStorageTypes(op.getType());
  if (!scheme.isCoded())
    return {{b.generic({{input, {0, 1}}}, {b.empty(types[0]), {0, 1}},
                       [&](ArrayRef<Expr> x) {
                         return saturate(x[0], scheme.getElementType());
                       })}};

  Value groups = splitIntoGroups(b, input, op.getType());
  if (scheme.isSearched())
    return searchGroups(b, groups, op.getType());
  Value peaks = reduceGroups(b, groups, updatePeak);
  if (scheme.getRule() == QuantRule::TensorMax) {
    Value peak =
        b.generic({{peaks, {0, 1}}}, {b.fill(emptyF32(b, {}), 0), {}},
                  [](ArrayRef<Expr> x) { return updatePeak(x[1], x[0]); });
    peaks = b.generic({{peak, {}}}, {emptyF32(b, types[1].getShape()), {0, 1}},
                      [](ArrayRef<Expr> x) { return x[0]; });
  }
  Value codes = b.generic(
      {{groups, {0, 1, 2}}, {peaks, {0, 1}}}, {b.empty(types[0]), {0, 1, 2}},
      [&](ArrayRef<Expr> x) { return computeCode(scheme, x[0], x[1]); });
  Value scales =
      b.generic({{peaks, {0, 1}}}, {b.empty(types[1]), {0, 1}},
                [&](ArrayRef<Expr> x) { return computeScale(scheme, x[0]); });
  return {{codes, scales}};
}

static Replacements lowerAssemble(TensorBuilder &b, AssembleOp op,
                                  Expanded<AssembleOp> operands) {
  SchemeAttr scheme = op.getType().getScheme();
  SmallVector<RankedTensorType> types = getStorageTypes(op.getType());
  int64_t columns = op.getType().getColumns();
  int64_t packed = scheme.getCodesPer(getElementTypeOrSelf(op.getCodes()));
  Value codes =
      b.generic({}, {b.empty(types[0]), {0, 1, 2}}, [&](ArrayRef<Expr>) {
        Expr column = b.loopIndex(1) * scheme.getGroupSize();
        column = column + b.loopIndex(2);
        Expr stored =
            b.extract(operands.getCodes()[0],
                      {b.loopIndex(0), minimum(column, columns - 1) / packed});
        return select(column < columns,
                      readCode(scheme, stored, column % packed),
                      scheme.getZeroPoint());
      });
  auto spreadBlocks = [&](Value blocks, RankedTensorType type) {
    return b.generic({}, {b.empty(type), {0, 1}}, [&](ArrayRef<Expr>) {
      SmallVector<Value> block{b.loopIndex(0) / op.getBlock()[0],
                               b.loopIndex(1) * scheme.getGroupSize() /
                                   op.getBlock()[1]};
      block.truncate(cast<ShapedType>(blocks.getType()).getRank());
      return saturate(b.extract(blocks, block), type.getElementType());
    });
  };
  SmallVector<Value> storage{codes,
                             spreadBlocks(operands.getScales()[0], types[1])};
  if (scheme.hasOffsets())
    storage.push_back(spreadBlocks(operands.getExtras()[0][0], types[2]));
  if (int64_t factors = scheme.getNumFactors())
    storage.push_back(
        b.generic({}, {b.empty(types.back()), {0, 1, 2}}, [&](ArrayRef<Expr>) {
          Expr row = b.loopIndex(0), first = b.loopIndex(1) * factors;
          return b.extract(operands.getExtras().back()[0],
                           {row, first + b.loopIndex(2)});
        }));
  return {storage};
}

static Replacements lowerDequantize(TensorBuilder &b, DequantizeOp op,
                                    Expanded<DequantizeOp> operands) {
  return {{b.generic({}, {b.empty(op.getType()), {0, 1}}, [&](ArrayRef<Expr>) {
    Expr row = b.loopIndex(0);
    return loadElement(b, op.getInput().getType(), operands.getInput(), row,
                       b.loopIndex(1));
  })}};
}

static Replacements lowerEmbedding(TensorBuilder &b, EmbeddingOp op,
                                   Expanded<EmbeddingOp> operands) {
  Value ids = operands.getIds()[0];
  return {{b.generic(
      {{ids, {0}}}, {b.empty(op.getType(), b.size(ids, 0)), {0, 1}},
      [&](ArrayRef<Expr> id) {
        return loadElement(b, op.getTable().getType(), operands.getTable(),
                           id[0], b.loopIndex(1));
      })}};
}

/// The values that groups of activations have as int8.
static Value roundActivations(TensorBuilder &b, Value groups) {
  Value absMax = reduceGroups(b, groups, [](Expr max, Expr element) {
    return max.apply<arith::MaximumFOp>(Value(magnitude(element)));
  });
  return b.generic({{absMax, {0, 1}}}, {groups, {0, 1, 2}},
                   [](ArrayRef<Expr> x) {
                     Expr code = computeActivationCode(x[1], x[0]);
                     return code.toF32() * computeActivationScale(x[0]);
                   });
}

static Replacements lowerMatmul(TensorBuilder &b, QuantizedMatmulOp op,
                                Expanded<QuantizedMatmulOp> operands) {
  Value input = operands.getInput()[0];
  ValueRange weight = operands.getWeight();
  QuantizedType type = op.getWeight().getType();
  Value tokens = b.size(input, 0);
  Value sums = b.fill(emptyF32(b, op.getType().getShape(), tokens), 0);
  if (type.getScheme().isCoded()) {
    Value groups = splitIntoGroups(b, input, type);
    if (op.getActivations() == Activations::Int8)
      groups = roundActivations(b, groups);
    sums = b.generic(
        {{groups, {0, 2, 3}}, {weight[0], {1, 2, 3}}, {weight[1], {1, 2}}},
        {sums, {0, 1}}, [&](ArrayRef<Expr> x) {
          Expr row = b.loopIndex(1), group = b.loopIndex(2);
          return x[3] + x[0] * dequantizeByte(b, type.getScheme(), weight, row,
                                              group, b.loopIndex(3), x[1],
                                              x[2]);
        });
  } else {
    sums = b.generic(
        {{input, {0, 2}}, {weight[0], {1, 2}}}, {sums, {0, 1}},
        [](ArrayRef<Expr> x) { return x[2] + x[0].toF32() * x[1].toF32(); });
  }
  if (sums.getType() == op.getType())
    return {{sums}};
  return {{b.generic({{sums, {0, 1}}}, {b.empty(op.getType(), tokens), {0, 1}},
                     [](ArrayRef<Expr> x) { return x[0]; })}};
}

void llm::populateQuantizedPatterns(TypeConverter &converter,
                                    RewritePatternSet &patterns) {
  converter.addConversion([](QuantizedType type, SmallVectorImpl<Type> &types) {
    llvm::append_range(types, getStorageTypes(type));
    return success();
  });
  addLowering(converter, patterns, lowerBalance);
  addLowering(converter, patterns, lowerQuantize);
  addLowering(converter, patterns, lowerAssemble);
  addLowering(converter, patterns, lowerDequantize);
  addLowering(converter, patterns, lowerEmbedding);
  addLowering(converter, patterns, lowerMatmul);
}
