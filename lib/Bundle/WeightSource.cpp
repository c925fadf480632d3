//===- WeightSource.cpp - Reading a weight's elements ---------------------===//

#include "WeightSource.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;

Expected<WeightSource> WeightSource::open(StringRef name, Attribute from,
                                          ArrayRef<int64_t> shape,
                                          OpenFiles &files) {
  WeightSource source;
  source.name = name;

  if (auto attr = dyn_cast<FileViewAttr>(from)) {
    std::string path = attr.getFile().str();
    if (!files.contains(path)) {
      Expected<TensorFile> file = TensorFile::open(path);
      if (!file)
        return file.takeError();
      files.emplace(path, std::move(*file));
    }
    const TensorFile &file = files.at(path);
    auto tensor = file.get(attr.getTensor(), attr.getStored());
    if (!tensor)
      return tensor.takeError();
    source.name = attr.getTensor();
    source.elementType = attr.getStored().getElementType();
    source.stored = std::move(*tensor);
    source.view = {llvm::to_vector<4>(shape),
                   llvm::to_vector(attr.getStrides().asArrayRef()),
                   attr.getOffset()};
  } else {
    FailureOr<ConstantData> data = ConstantData::get(from);
    if (failed(data))
      return llvm::createStringError(
          "weight '" + source.name +
          "' is a constant whose data is missing or not in whole bytes");
    source.elementType = cast<ElementsAttr>(from).getElementType();
    source.constant = data->bytes;
    source.view = data->view;
  }
  return source;
}

void WeightSource::flatten() {
  if (view.isRowMajor())
    view = {{view.getNumElements()}, {1}, view.offset};
}

Error WeightSource::makeError(const Twine &problem) const {
  std::string message = ("tensor '" + name + "' " + problem).str();
  return stored.file ? makeFileError(stored.file->getPath(), message)
                     : llvm::createStringError(message);
}

Error WeightSource::readFile(const StridedView &from, char *destination,
                             const StridedView &to) const {
  uint64_t elementBytes = getElementBytes(elementType);
  uint64_t start = from.offset * elementBytes;
  uint64_t spanned = from.getSpan() * elementBytes;
  uint64_t wanted = from.getNumElements() * elementBytes;
  if (from.isRowMajor() && to.isRowMajor())
    return stored.read(start, {destination + to.offset * elementBytes, wanted});

  // Reading a small span whole, gaps and all, costs less than more system
  // calls.
  constexpr uint64_t kSmallSpan = 64 << 10, kPageBytes = 4096;
  if (spanned <= kPageBytes ||
      (spanned <= kSmallSpan && spanned <= 8 * wanted)) {
    auto bytes = std::make_unique_for_overwrite<char[]>(spanned);
    if (Error error = stored.read(start, {bytes.get(), spanned}))
      return error;
    copyElements(bytes.get(), {from.shape, from.strides, 0}, destination, to,
                 elementBytes);
    return Error::success();
  }

  // Halve the outermost axis in the file.
  auto getRank = [&](size_t axis) {
    return std::pair(from.shape[axis] > 1, from.strides[axis]);
  };
  size_t axis = 0;
  for (size_t other : llvm::seq(from.shape.size()))
    if (getRank(other) > getRank(axis))
      axis = other;
  int64_t half = from.shape[axis] / 2, rest = from.shape[axis] - half;
  if (Error error = readFile(from.slice(axis, 0, half), destination,
                             to.slice(axis, 0, half)))
    return error;
  return readFile(from.slice(axis, half, rest), destination,
                  to.slice(axis, half, rest));
}

/// Looks at a word of floats at a time: adding one to an exponent of all ones
/// carries into the place of the sign. So it does for the NaN of f8E4M3FN,
/// which stands in for its infinity.
static bool areFinite(ArrayRef<char> bytes, FloatType type) {
  APInt infinity = APFloat::getInf(type.getFloatSemantics()).bitcastToAPInt();
  auto repeat = [](const APInt &bits) {
    return APInt::getSplat(64, bits).getZExtValue();
  };
  uint64_t exponents = repeat(infinity), ones = repeat(infinity & -infinity);

  uint64_t carries = 0, word = 0;
  const char *next = bytes.begin();
  for (; bytes.end() - next >= 8; next += 8) {
    std::memcpy(&word, next, 8);
    carries |= (word & exponents) + ones;
  }
  std::memcpy(&word, next, bytes.end() - next);
  carries |= (word & exponents) + ones;
  return !(carries & repeat(APInt::getSignMask(type.getWidth())));
}

Error WeightSource::readRows(int64_t first, int64_t count,
                             char *destination) const {
  StridedView from = view.slice(0, first, count);
  StridedView to = StridedView::getRowMajor(from.shape);
  if (!stored.file)
    copyElements(constant, from, destination, to, getElementBytes(elementType));
  else if (Error error = readFile(from, destination, to))
    return error;

  auto floatType = dyn_cast<FloatType>(elementType);
  if (!floatType ||
      areFinite(ArrayRef(destination, count * getRowBytes()), floatType))
    return Error::success();
  return makeError("holds a NaN or an infinity");
}

/// Without their signs, finite floats are ordered as their bits are.
template <typename Bits>
static Expected<uint64_t> findPeakBits(const WeightSource &source) {
  int64_t step =
      std::max<int64_t>(WeightSource::kBlockBytes / source.getRowBytes(), 1);
  std::vector<Bits> block;
  Bits peak = 0;
  for (int64_t row = 0; row < source.getRows(); row += step) {
    int64_t rows = std::min(step, source.getRows() - row);
    block.resize(rows * source.getRowBytes() / sizeof(Bits));
    if (Error error =
            source.readRows(row, rows, reinterpret_cast<char *>(block.data())))
      return error;
    for (Bits bits : block)
      peak = std::max<Bits>(peak, bits & std::numeric_limits<Bits>::max());
  }
  return peak;
}

Expected<float> WeightSource::findPeak() const {
  auto type = cast<FloatType>(elementType);
  Expected<uint64_t> bits = type.isF32() ? findPeakBits<int32_t>(*this)
                                         : findPeakBits<int16_t>(*this);
  if (!bits)
    return bits.takeError();
  return APFloat(type.getFloatSemantics(), APInt(type.getWidth(), *bits))
      .convertToFloat();
}
