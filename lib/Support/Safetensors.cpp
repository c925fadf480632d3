//===- Safetensors.cpp - Safetensors reader -------------------------------===//

#include "LLMDialect/Support/Safetensors.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
namespace json = llvm::json;

namespace {
struct Dtype {
  StringLiteral name;
  uint64_t bytes;
  Type (*getType)(Builder);
};
} // namespace

static const Dtype *lookupDtype(StringRef name) {
  static constexpr Dtype kDtypes[] = {
      {"F16", 2, [](Builder b) -> Type { return b.getF16Type(); }},
      {"BF16", 2, [](Builder b) -> Type { return b.getBF16Type(); }},
      {"F32", 4, [](Builder b) -> Type { return b.getF32Type(); }},
      {"F64", 8, [](Builder b) -> Type { return b.getF64Type(); }},
      {"BOOL", 1, [](Builder b) -> Type { return b.getI1Type(); }},
      {"I8", 1, [](Builder b) -> Type { return b.getI8Type(); }},
      {"U8", 1, [](Builder b) -> Type { return b.getI8Type(); }},
      {"I16", 2, [](Builder b) -> Type { return b.getI16Type(); }},
      {"U16", 2, [](Builder b) -> Type { return b.getI16Type(); }},
      {"I32", 4, [](Builder b) -> Type { return b.getI32Type(); }},
      {"U32", 4, [](Builder b) -> Type { return b.getI32Type(); }},
      {"I64", 8, [](Builder b) -> Type { return b.getI64Type(); }},
      {"U64", 8, [](Builder b) -> Type { return b.getI64Type(); }}};
  for (const Dtype &dtype : kDtypes)
    if (dtype.name == name)
      return &dtype;
  return nullptr;
}

Type SafetensorsFile::Tensor::getElementType(MLIRContext *context) const {
  const Dtype *known = lookupDtype(dtype);
  return known ? known->getType(Builder(context)) : Type();
}

/// Checks one entry of the header. Its offset counts from the end of that.
static Expected<SafetensorsFile::Tensor> parseTensor(const json::Value &entry) {
  SafetensorsFile::Tensor tensor;
  std::vector<int64_t> shape, range;
  json::Path::Root root;
  json::ObjectMapper mapper(entry, root);
  if (!mapper || !mapper.map("dtype", tensor.dtype) ||
      !mapper.map("shape", shape) || !mapper.map("data_offsets", range))
    return llvm::createStringError("needs a dtype, a shape and data_offsets");
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0])
    return llvm::createStringError("has invalid data_offsets");
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    return llvm::createStringError("has a negative size");
  tensor.shape.assign(shape.begin(), shape.end());
  tensor.offset = range[0];
  tensor.size = range[1] - range[0];

  // A tensor of another dtype does no harm until it is asked for.
  if (const Dtype *dtype = lookupDtype(tensor.dtype)) {
    uint64_t bytes = dtype->bytes;
    for (uint64_t size : shape)
      bytes = llvm::SaturatingMultiply(bytes, size);
    if (bytes != tensor.size)
      return llvm::createStringError(
          formatv("has {0} bytes, which does not fit {1} {2}", tensor.size,
                  tensor.dtype, llvm::interleaved_array(shape)));
  }
  return tensor;
}

Expected<SafetensorsFile> SafetensorsFile::open(StringRef path) {
  Expected<InputFile> file = InputFile::open(path);
  if (!file)
    return file.takeError();
  // The header's length, and the brace that opens it.
  constexpr uint64_t kLengthBytes = 8;
  char start[kLengthBytes + 1];
  if (Error error = file->read(0, start))
    return error;
  if (start[kLengthBytes] != '{')
    return makeFileError(path, "not a safetensors file");
  uint64_t headerBytes = llvm::support::endian::read64le(start);
  Expected<json::Object> header = file->readJson(kLengthBytes, headerBytes);
  if (!header)
    return header.takeError();
  header->erase("__metadata__");

  SafetensorsFile result(std::move(*file));
  SmallVector<std::tuple<uint64_t, uint64_t, StringRef>> ranges;
  for (auto &[key, entry] : *header) {
    StringRef name = key;
    Expected<Tensor> tensor = parseTensor(entry);
    if (!tensor)
      return makeFileError(path, "tensor '" + name + "' " +
                                     toString(tensor.takeError()));
    tensor->offset += kLengthBytes + headerBytes;
    if (tensor->size)
      ranges.emplace_back(tensor->offset, tensor->size, name);
    result.tensors[name] = std::move(*tensor);
  }

  llvm::sort(ranges);
  uint64_t end = 0;
  for (auto [offset, size, name] : ranges) {
    if (offset < end)
      return makeFileError(path, "tensor '" + name + "' overlaps another");
    end = offset + size;
  }
  if (end > result.file.getSize())
    return makeFileError(path,
                         formatv("the file is cut off: it has {0} of {1} bytes",
                                 result.file.getSize(), end));
  return result;
}

Expected<const SafetensorsFile::Tensor &>
SafetensorsFile::get(StringRef name, RankedTensorType type) const {
  auto found = tensors.find(name);
  if (found == tensors.end())
    return makeFileError(file.getPath(), "there is no tensor '" + name + "'");
  const Tensor &tensor = found->second;
  if (tensor.getElementType(type.getContext()) != type.getElementType() ||
      ArrayRef(tensor.shape) != type.getShape())
    return makeFileError(file.getPath(),
                         formatv("tensor '{0}' is {1} {2}, but {3} is expected",
                                 name, tensor.dtype,
                                 llvm::interleaved_array(tensor.shape),
                                 Type(type)));
  return tensor;
}
