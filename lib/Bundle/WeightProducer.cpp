//===- WeightProducer.cpp - The bytes of one stored weight ----------------===//

#include "WeightProducer.h"

#include "LLMDialect/Numerics/PanelLayout.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;

void llm::copyOverlap(uint64_t fromBegin, ArrayRef<char> from, uint64_t toBegin,
                      MutableArrayRef<char> to) {
  uint64_t begin = std::max(fromBegin, toBegin);
  uint64_t end = std::min(fromBegin + from.size(), toBegin + to.size());
  if (begin < end)
    std::memcpy(&to[begin - toBegin], &from[begin - fromBegin], end - begin);
}

Error WeightProducer::openParts(WeightSource::OpenFiles &files) {
  ArrayRef<int64_t> block = parts.getBlock();
  SmallVector<Type> elements = parts.getElementTypes();
  for (auto [i, part, shape] : llvm::enumerate(
           parts.getOperands(), type.getOperandShapes(elements[0], block)))
    if (Error error = WeightSource::open(weight.getName(), part, shape, files)
                          .moveInto(i == 0 ? source : sides.emplace_back()))
      return error;
  recipe = Quantizer::Recipe::assemble(type, elements, block[1]);
  return Error::success();
}

Error WeightProducer::openWhole(WeightSource::OpenFiles &files) {
  auto operands = dyn_cast<ArrayAttr>(weight.getSource());
  if (Error error =
          WeightSource::open(weight.getName(),
                             operands ? operands[0] : weight.getSource(),
                             weight.getShape(), files)
              .moveInto(source))
    return error;
  WeightSource gains;
  if (operands) {
    if (Error error = WeightSource::open(weight.getName(), operands[1],
                                         type.getColumns(), files)
                          .moveInto(gains))
      return error;
    balance.resize(gains.getRows() * gains.getRowBytes());
    if (Error error = gains.readRows(0, gains.getRows(), balance.data()))
      return error;
  }
  if (type)
    recipe = Quantizer::Recipe::quantize(type, source.getElementType(),
                                         gains.getElementType());
  return Error::success();
}

Error WeightProducer::open(WeightSource::OpenFiles &files,
                           Quantizer &quantizer) {
  if (Error error = parts ? openParts(files) : openWhole(files))
    return error;
  if (!type) {
    source.flatten();
    return Error::success();
  }
  quantizer.request(recipe);
  return Error::success();
}

Error WeightProducer::readSide(const WeightSource &side, int64_t first,
                               int64_t count, char *destination) const {
  int64_t height = parts.getBlock()[0], rowBytes = side.getRowBytes();
  int64_t top = first / height, rows = (first + count - 1) / height - top + 1;
  std::vector<char> stored(rows * rowBytes);
  if (Error error = side.readRows(top, rows, stored.data()))
    return error;
  for (int64_t row = 0; row < count; ++row)
    std::memcpy(destination + row * rowBytes,
                &stored[((first + row) / height - top) * rowBytes], rowBytes);
  return Error::success();
}

/// Looks at every other code of a word at once: one that is too large carries
/// into the place of its neighbor.
Error WeightProducer::checkCodes(ArrayRef<char> bytes) const {
  SchemeAttr scheme = type.getScheme();
  if (!scheme.isInteger() || !source.getElementType().isInteger(32))
    return Error::success();
  int64_t bits = scheme.getBits();
  uint64_t used = llvm::maskTrailingOnes<uint64_t>(32 / bits * bits), ones = 0;
  for (int64_t shift = 0; shift < 32; shift += 2 * bits)
    ones |= uint64_t{1} << shift;
  uint64_t fields = (ones << bits) - ones;
  uint64_t room = fields - ones * scheme.getMaxCode(), carries = 0;
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint32_t)) {
    uint64_t word = llvm::support::endian::read32le(&bytes[i]) & used;
    carries |= ((word & fields) + room) | (((word >> bits) & fields) + room);
  }
  if (carries & ~fields)
    return source.makeError("holds a code above " + Twine(scheme.getMaxCode()) +
                            ", the largest of its scheme");
  return Error::success();
}

Expected<float> WeightProducer::getPeak() const {
  if (!type || parts || type.getScheme().getRule() != QuantRule::TensorMax)
    return 0;
  std::scoped_lock lock(peakMutex);
  if (!peak)
    if (Error error = source.findPeak().moveInto(peak))
      return error;
  return peak.value_or(0);
}

Error WeightProducer::produce(uint64_t begin, MutableArrayRef<char> bytes,
                              const Quantizer &quantizer) const {
  Expected<float> matrixPeak = getPeak();
  if (!matrixPeak)
    return matrixPeak.takeError();

  // A unit is the least that can be made: a panel, or a row that is copied.
  int64_t rowBytes = source.getRowBytes();
  int64_t unitRows = type ? PanelLayout::kRows : 1;
  int64_t unitBytes = type ? PanelLayout(type).getPanelBytes() : rowBytes;
  int64_t firstUnit = begin / unitBytes;
  int64_t endUnit = llvm::divideCeil(begin + bytes.size(), unitBytes);
  int64_t step =
      std::clamp<int64_t>(WeightSource::kBlockBytes / (unitRows * rowBytes), 1,
                          endUnit - firstUnit);

  llvm::BumpPtrAllocator arena;
  auto allocateRows = [&](int64_t size) {
    return static_cast<char *>(arena.Allocate(step * unitRows * size, 64));
  };
  char *block = allocateRows(rowBytes);
  auto sideBlocks = llvm::map_to_vector(sides, [&](const WeightSource &side) {
    return allocateRows(side.getRowBytes());
  });
  std::vector<char> panel(type ? unitBytes : 0);

  for (int64_t unit = firstUnit; unit < endUnit; unit += step) {
    int64_t units = std::min(step, endUnit - unit), first = unit * unitRows;
    int64_t rows = std::min(units * unitRows, source.getRows() - first);
    if (Error error = source.readRows(first, rows, block))
      return error;
    ArrayRef<char> read(block, rows * rowBytes);
    if (!type) {
      copyOverlap(unit * unitBytes, read, begin, bytes);
      continue;
    }
    if (parts)
      if (Error error = checkCodes(read))
        return error;
    int64_t padding = units * unitRows - rows;
    std::fill_n(block + rows * rowBytes, padding * rowBytes, 0);
    for (auto [side, to] : llvm::zip_equal(sides, sideBlocks)) {
      if (Error error = readSide(side, first, rows, to))
        return error;
      std::fill_n(to + rows * side.getRowBytes(), padding * side.getRowBytes(),
                  0);
    }
    for (int64_t i = 0; i < units; ++i) {
      SmallVector<void *> inputs{block + i * unitRows * rowBytes};
      for (auto [side, from] : llvm::zip_equal(sides, sideBlocks))
        inputs.push_back(from + i * unitRows * side.getRowBytes());
      if (!parts)
        inputs.push_back(balance.empty() ? static_cast<void *>(&*matrixPeak)
                                         : balance.data());
      quantizer.run(recipe, inputs, panel);
      copyOverlap((unit + i) * unitBytes, panel, begin, bytes);
    }
  }
  return Error::success();
}
