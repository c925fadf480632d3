//===- WeightLoader.cpp - A checkpoint's tensors as values ----------------===//

#include "WeightLoader.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

static StringRef getFP8Dtype(StringRef scheme) {
  return scheme == Storage::kE5M2 ? "F8_E5M2" : "F8_E4M3";
}

static int64_t getRows(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getDimSize(0);
}

Checkpoint::Weight WeightLoader::find(const std::string &name,
                                      ArrayRef<int64_t> shape,
                                      ArrayRef<StringRef> dtypes) {
  Checkpoint::Weight found{"", name, "F32"};
  errors.report(checkpoint.get(name, shape, dtypes).moveInto(found));
  return found;
}

Value WeightLoader::loadTensor(const std::string &name, ArrayRef<int64_t> shape,
                               ArrayRef<StringRef> dtypes) {
  Checkpoint::Weight found = find(name, shape, dtypes);
  Type element = TensorFile::getElementType(builder.getContext(), found.dtype);
  return WeightOp::create(builder, RankedTensorType::get(shape, element),
                          found.file, found.name);
}

Value WeightLoader::transpose(Value matrix) {
  auto type = cast<ShapedType>(matrix.getType());
  Value empty = tensor::EmptyOp::create(
      builder, ArrayRef{type.getDimSize(1), type.getDimSize(0)},
      type.getElementType());
  return linalg::TransposeOp::create(builder, matrix, empty,
                                     ArrayRef<int64_t>{1, 0})
      ->getResult(0);
}

Value WeightLoader::slice(Value tensor, int64_t axis, int64_t first,
                          int64_t count) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  offsets[axis] = builder.getIndexAttr(first);
  sizes[axis] = builder.getIndexAttr(count);
  return builder.createOrFold<tensor::ExtractSliceOp>(tensor, offsets, sizes,
                                                      strides);
}

StoredMatrix WeightLoader::sliceRows(StoredMatrix matrix, int64_t first,
                                     int64_t count) {
  if (matrix.scales && matrix.block[0] < getRows(matrix.elements))
    matrix.scales = slice(matrix.scales, 0, first, count);
  for (Value &extra : matrix.extras)
    extra = slice(extra, 0, first, count);
  matrix.elements = slice(matrix.elements, 0, first, count);
  return matrix;
}

Value WeightLoader::assemble(const StoredMatrix &matrix) {
  if (!matrix.scales)
    return matrix.elements;
  auto type = builder.getType<QuantizedType>(getRows(matrix.elements),
                                             matrix.columns, matrix.scheme);
  Value weight =
      AssembleOp::create(builder, type, matrix.elements, matrix.scales,
                         matrix.extras, ArrayRef(matrix.block));
  orders[weight] = matrix.order;
  return weight;
}

void WeightLoader::loadFP8Scales(const std::string &name, int64_t rows,
                                 StoredMatrix &matrix) {
  using Shape = SmallVector<int64_t, 4>;
  int64_t columns = matrix.columns;
  SmallVector<std::pair<Shape, Storage::Block>> choices;
  for (Storage::Block block : storage.blocks)
    choices.push_back({{llvm::divideCeilSigned(rows, block[0]),
                        llvm::divideCeilSigned(columns, block[1])},
                       block});
  for (const Shape &shape : {Shape{}, Shape{1}, Shape{1, 1}})
    choices.push_back({shape, {rows, columns}});
  for (const Shape &shape : {Shape{rows}, Shape{rows, 1}})
    choices.push_back({shape, {1, columns}});

  auto *choice = choices.begin();
  if (const TensorFile::Tensor *tensor = checkpoint.lookup(name)) {
    choice = llvm::find_if(
        choices, [&](const auto &row) { return row.first == tensor->shape; });
    if (choice == choices.end())
      return errors.report(checkpoint.makeError(
          name, llvm::formatv("has shape {0}, which is not a scale for the "
                              "{1} x {2} matrix, for each of its rows, or for "
                              "each block that the settings name",
                              llvm::interleaved_array(tensor->shape), rows,
                              columns)));
  }
  matrix.block = choice->second;
  matrix.scales =
      loadTensor(name, choice->first, {"F32", "F16", "BF16", "F64"});
}

StoredMatrix WeightLoader::loadFP8(const std::string &name, int64_t rows,
                                   int64_t columns) {
  // Not every method says which 8-bit float it uses.
  const TensorFile::Tensor *stored = checkpoint.lookup(name + ".weight");
  if (stored)
    storage.scheme = stored->dtype == getFP8Dtype(Storage::kE5M2)
                         ? Storage::kE5M2
                         : Storage::kE4M3;
  Value codes = loadTensor(name + ".weight", {rows, columns},
                           {getFP8Dtype(storage.scheme)});
  StoredMatrix matrix{columns, codes};
  std::string scales = name + ".weight_scale", inverse = scales + "_inv";
  // In spite of its name, an inverse scale is a factor too.
  if (checkpoint.contains(inverse) && checkpoint.contains(scales))
    errors.report(checkpoint.makeError(inverse, "comes with '" + scales +
                                                    "'; expected only one"));
  if (std::string order = name + ".weight_g_idx"; checkpoint.contains(order))
    errors.report(
        checkpoint.makeError(order, "reorders groups, which is not supported"));
  loadFP8Scales(checkpoint.contains(inverse) ? inverse : scales, rows, matrix);

  // Any scale must survive, and a group cannot straddle two blocks.
  SchemeAttr named = getScheme(storage.scheme);
  int64_t group = named.getGroupSize();
  if (matrix.block[1] < columns)
    group = std::gcd(group, matrix.block[1]);
  matrix.scheme = builder.getAttr<SchemeAttr>(named.getElementType(), group,
                                              builder.getF32Type(), 0,
                                              QuantRule::TensorMax);
  return matrix;
}

StoredMatrix WeightLoader::loadMLC(const std::string &name, int64_t rows,
                                   int64_t columns, Role role) {
  SchemeAttr scheme = getScheme(storage.scheme);
  std::string codes = name + ".q_weight", scales = name + ".q_scale";
  if (!scheme.isInteger()) {
    Value elements =
        loadTensor(codes, {rows, columns}, {getFP8Dtype(storage.scheme)});
    Value scale = scheme.getRule() == QuantRule::Unscaled
                      ? arith::ConstantOp::create(
                            builder, builder.getOneAttr(RankedTensorType::get(
                                         1, scheme.getScaleType())))
                      : loadTensor(scales, 1, {"BF16", "F32", "F16"});
    return {columns, elements, scale, scheme, {rows, columns}};
  }

  bool transposed = storage.scheme.ends_with("_0") && role != Role::Embedding;
  auto load = [&](const std::string &tensor, int64_t width,
                  ArrayRef<StringRef> dtypes) -> Value {
    return transposed ? transpose(loadTensor(tensor, {width, rows}, dtypes))
                      : loadTensor(tensor, {rows, width}, dtypes);
  };
  int64_t group = scheme.getGroupSize();
  int64_t groups = llvm::divideCeilSigned(columns, group);
  int64_t words = groups * group / scheme.getCodesPer(builder.getI32Type());
  return {columns,
          load(codes, words, {"U32"}),
          load(scales, groups, {}),
          scheme,
          {1, group}};
}

StoredMatrix WeightLoader::loadMatrix(const std::string &name, int64_t rows,
                                      int64_t columns, Role role) {
  SchemeAttr scheme = getScheme(storage.scheme);
  const TensorFile::Tensor *plain = checkpoint.lookup(name + ".weight");
  if (storage.isGGUF) {
    const GGUFType *type = plain ? GGUFType::lookup(plain->dtype) : nullptr;
    if (type && !type->scheme.empty())
      return loadBlocks(name + ".weight", rows, columns, *type);
  } else if (storage.packing) {
    if (checkpoint.contains(name + ".qweight") ||
        (!plain && role == Role::Projection))
      return loadPacked(name, rows, columns);
  } else if (scheme && scheme.isCoded()) {
    // Where the files do not tell, the usual choice stands.
    bool isUsual = scheme.isInteger() || role == Role::Projection;
    if (storage.isMLC) {
      if (checkpoint.contains(name + ".q_weight") || (!plain && isUsual))
        return loadMLC(name, rows, columns, role);
    } else if (plain ? checkpoint.contains(name + ".weight_scale") ||
                           checkpoint.contains(name + ".weight_scale_inv") ||
                           StringRef(plain->dtype).starts_with("F8_")
                     : isUsual) {
      return loadFP8(name, rows, columns);
    }
  }
  return {columns, loadTensor(name + ".weight", {rows, columns})};
}
