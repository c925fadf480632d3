//===- PackedTensors.cpp - The parts of packed matrices -------------------===//

#include "PackedTensors.h"

#include "LLMDialect/Support/GGUF.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"

#include <numeric>

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
using Tensor = TensorFile::Tensor;

static Tensor makePart(const Tensor &whole, StringRef dtype,
                       int64_t elementBytes, ArrayRef<int64_t> shape,
                       decltype(Tensor::unpack) unpack) {
  uint64_t size = ShapedType::getNumElements(shape) * elementBytes;
  return {dtype.str(), llvm::to_vector<4>(shape), whole.file, 0,
          size,        std::move(unpack)};
}

static std::optional<Tensor> getBlockPart(const Tensor &whole, StringRef name) {
  using Part = GGUFType::Part;
  auto part = llvm::StringSwitch<std::optional<Part>>(name)
                  .Case("codes", Part::Codes)
                  .Case("scales", Part::Scales)
                  .Case("offsets", Part::Offsets)
                  .Case("factors", Part::Factors)
                  .Default(std::nullopt);
  const GGUFType *type = GGUFType::lookup(whole.dtype);
  if (!part || !type || !type->getPartBytes(*part) || whole.shape.size() != 2)
    return std::nullopt;
  int64_t blocks = whole.shape[1] / type->blockSize;
  int64_t rowBytes = blocks * type->blockBytes;
  // A safetensors file can claim any dtype.
  if (whole.size == 0 || whole.size != llvm::SaturatingMultiply<uint64_t>(
                                           whole.shape[0], rowBytes))
    return std::nullopt;

  auto unpack = [=, part = *part](int64_t first, int64_t count,
                                  char *to) -> Error {
    std::vector<char> stored(count * rowBytes);
    if (Error error = whole.read(first * rowBytes, stored))
      return error;
    type->unpack(part,
                 llvm::arrayRefFromStringRef({stored.data(), stored.size()}),
                 reinterpret_cast<uint8_t *>(to));
    return Error::success();
  };
  bool isFloat = part == Part::Scales || part == Part::Offsets;
  return makePart(
      whole, isFloat ? "F16" : "U8", isFloat ? 2 : 1,
      {whole.shape[0], isFloat ? blocks : blocks * type->getPartBytes(*part)},
      unpack);
}

namespace {
/// GPTQ and AWQ store a matrix transposed, as fields of a few bits. Those of
/// one input, or of one output, are a stream through 32-bit words.
struct Packing {
  /// The field of `output` and `input`, in words of `width` to a row.
  uint8_t read(const char *words, int64_t width, int64_t output,
               int64_t input) const {
    if (isInterleaved)
      output = (output & ~7) | (output % 8 / 2) | (output % 2 * 4);
    uint64_t bit = (isAlongInputs ? input : output) * bits;
    const char *word = words + 4 * (isAlongInputs ? bit / 32 * width + output
                                                  : input * width + bit / 32);
    uint64_t window = llvm::support::endian::read32le(word);
    if (bit % 32 + bits > 32)
      window |= uint64_t{llvm::support::endian::read32le(
                    word + 4 * (isAlongInputs ? width : 1))}
                << 32;
    return ((window >> bit % 32) + addend) & ((1 << bits) - 1);
  }

  StringLiteral name;
  bool isAlongInputs = false;
  /// Whether inputs come in the order of their groups.
  bool isSorted = false;
  /// Whether a word holds the even outputs first.
  bool isInterleaved = false;
  int addend = 0;
  uint64_t bits = 0;
};
} // namespace

static constexpr Packing kPackings[] = {
    {.name = "gptq_codes", .isAlongInputs = true},
    {.name = "gptq_sorted_codes", .isAlongInputs = true, .isSorted = true},
    {.name = "gptq_zeros", .addend = 1},
    {.name = "gptq_v2_zeros"},
    {.name = "awq", .isInterleaved = true}};

static bool isWords(const Tensor &tensor, size_t rank) {
  return (tensor.dtype == "I32" || tensor.dtype == "U32") &&
         tensor.shape.size() == rank && tensor.size != 0;
}

/// The inputs, sorted stably by the group that `groups` gives each.
static Expected<std::vector<int32_t>> sortInputs(const Tensor &groups) {
  std::vector<char> bytes(groups.size);
  if (Error error = groups.read(0, bytes))
    return error;
  std::vector<int32_t> order(groups.shape[0]);
  std::iota(order.begin(), order.end(), 0);
  auto getKey = [&](int64_t input) {
    return std::pair(llvm::support::endian::read32le(&bytes[input * 4]), input);
  };
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return getKey(a) < getKey(b); });
  return order;
}

static Expected<Tensor> getOrder(const Tensor &groups) {
  auto order = sortInputs(groups);
  if (!order)
    return order.takeError();
  return makePart(groups, "I32", 4, groups.shape,
                  [order = *order](int64_t first, int64_t count, char *to) {
                    std::memcpy(to, &order[first], count * 4);
                    return Error::success();
                  });
}

static Expected<Tensor> getFields(const TensorFile &file, StringRef name,
                                  Packing packing) {
  const Tensor &whole = file.getTensors().at(name);
  int64_t outputs = whole.shape[1], inputs = whole.shape[0];
  int64_t &packed = packing.isAlongInputs ? inputs : outputs;
  packed = packed * 32 / static_cast<int64_t>(packing.bits);

  std::vector<int32_t> order;
  if (packing.isSorted) {
    std::string groupsName = (name.rsplit('.').first + ".g_idx").str();
    auto groups = file.getTensors().find(groupsName);
    if (groups == file.getTensors().end() || !isWords(groups->second, 1) ||
        groups->second.shape[0] != inputs)
      return makeFileError(file.getPath(), "tensor '" + groupsName +
                                               "' must be I32 [" +
                                               Twine(inputs) + "]");
    if (Error error = sortInputs(groups->second).moveInto(order))
      return error;
  }

  auto unpack = [=](int64_t first, int64_t count, char *to) -> Error {
    // An output's fields are spread over the whole tensor.
    auto words = whole.file->map(whole.offset, whole.size);
    if (!words)
      return words.takeError();
    const char *start = (*words)->getBufferStart();
    constexpr int64_t kTile = 64;
    for (int64_t tile = 0; tile < inputs; tile += kTile)
      for (int64_t row = 0; row < count; ++row)
        for (int64_t i = tile; i < std::min(tile + kTile, inputs); ++i)
          to[row * inputs + i] =
              static_cast<char>(packing.read(start, whole.shape[1], first + row,
                                             order.empty() ? i : order[i]));
    return Error::success();
  };
  return makePart(whole, "U8", 1, {outputs, inputs}, unpack);
}

Expected<Tensor> llm::getPackedPart(const TensorFile &file, StringRef name,
                                    StringRef part) {
  const Tensor &whole = file.getTensors().at(name);
  if (std::optional<Tensor> found = getBlockPart(whole, part))
    return std::move(*found);
  if (part == "order" && isWords(whole, 1))
    return getOrder(whole);
  auto [kind, width] = part.split('.');
  for (Packing packing : kPackings)
    if (kind == packing.name && isWords(whole, 2) &&
        !width.getAsInteger(10, packing.bits) && packing.bits >= 2 &&
        packing.bits <= 8 && (!packing.isInterleaved || packing.bits == 4))
      return getFields(file, name, packing);
  return makeFileError(file.getPath(), "tensor '" + name + "', which is " +
                                           whole.dtype + ", has no part '" +
                                           part + "'");
}
