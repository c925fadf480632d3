//===- PackedWeights.cpp - The matrices of GGUF, GPTQ and AWQ -------------===//

#include "WeightLoader.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;

Value WeightLoader::loadPart(const Checkpoint::Weight &whole, const Twine &part,
                             ArrayRef<int64_t> shape, Type element) {
  return WeightOp::create(builder, RankedTensorType::get(shape, element),
                          whole.file, (whole.name + ":" + part).str());
}

StoredMatrix WeightLoader::loadBlocks(const std::string &name, int64_t rows,
                                      int64_t columns, const GGUFType &type) {
  Checkpoint::Weight whole = find(name, {rows, columns}, {type.name});
  SchemeAttr scheme = getScheme(type.scheme);
  Type byte = builder.getI8Type(), half = builder.getF16Type();
  int64_t groups = llvm::divideCeilSigned(columns, type.blockSize);
  StoredMatrix matrix{columns,
                      loadPart(whole, "codes", {rows, columns}, byte),
                      loadPart(whole, "scales", {rows, groups}, half),
                      scheme,
                      {1, type.blockSize}};
  if (scheme.hasOffsets())
    matrix.extras.push_back(loadPart(whole, "offsets", {rows, groups}, half));
  if (int64_t factors = scheme.getNumFactors())
    matrix.extras.push_back(
        loadPart(whole, "factors", {rows, groups * factors}, byte));
  return matrix;
}

Value WeightLoader::loadOrder(const std::string &name, int64_t columns,
                              int64_t group) {
  bool isExpected = storage.packing->isReordered && group < columns;
  if (!isExpected && !checkpoint.contains(name))
    return {};
  Checkpoint::Weight found = find(name, columns, {"I32"});
  std::vector<int32_t> groups;
  if (!errors && !checkpoint.isAssumed()) {
    errors.report(checkpoint.read<int32_t>(name).moveInto(groups));
    std::vector<int32_t> sorted = groups;
    llvm::sort(sorted);
    for (auto [column, own] : llvm::enumerate(sorted)) {
      if (own == static_cast<int64_t>(column) / group)
        continue;
      errors.report(checkpoint.makeError(
          name, "does not put the inputs into groups of " + Twine(group)));
      return {};
    }
    if (groups == sorted)
      return {};
    if (groups == lastGroups)
      return lastOrder;
  }
  lastGroups = std::move(groups);
  return lastOrder = loadPart(found, "order", columns, builder.getI32Type());
}

StoredMatrix WeightLoader::loadPacked(const std::string &name, int64_t rows,
                                      int64_t columns) {
  const Storage::Packing &packing = *storage.packing;
  bool isGPTQ = storage.scheme == Storage::kGPTQ;
  int64_t bits = packing.bits;
  int64_t group = packing.groupSize ? packing.groupSize : columns;
  int64_t groups = llvm::divideCeilSigned(columns, group);
  if (rows * bits % 32 != 0 || (isGPTQ && columns * bits % 32 != 0))
    errors.report(checkpoint.makeError(
        name + ".qweight", "has sizes that do not fill whole 32-bit words"));

  Checkpoint::Weight codes =
      isGPTQ ? find(name + ".qweight", {columns * bits / 32, rows}, {"I32"})
             : find(name + ".qweight", {columns, rows * bits / 32}, {"I32"});
  Checkpoint::Weight zeros =
      find(name + ".qzeros", {groups, rows * bits / 32}, {"I32"});
  Value scales = transpose(
      loadTensor(name + ".scales", {groups, rows}, {"F16", "BF16", "F32"}));
  Value order = isGPTQ ? loadOrder(name + ".g_idx", columns, group) : Value();
  // Sorting takes a second tensor, which may be in another shard.
  if (order)
    codes.file = checkpoint.getPath();

  // Activations are rounded in the scheme's groups, so those stay small.
  int64_t largest = getScheme(storage.scheme).getGroupSize();
  auto scheme = builder.getAttr<SchemeAttr>(
      builder.getIntegerType(bits),
      groups == 1 ? largest : std::gcd(group, largest),
      getElementTypeOrSelf(scales), 0, QuantRule::Given,
      builder.getIntegerType(8, /*isSigned=*/false), 0, Type());
  auto load = [&](const Checkpoint::Weight &whole, StringRef part,
                  int64_t width) {
    return loadPart(whole, part + "." + Twine(bits), {rows, width},
                    builder.getI8Type());
  };
  return {columns,
          load(codes, order ? "gptq_sorted_codes" : packing.codes, columns),
          scales,
          scheme,
          {1, group},
          {load(zeros, packing.zeros, groups)},
          order};
}
