//===- TensorFile.cpp - Files of named tensors ----------------------------===//

#include "LLMDialect/Support/TensorFile.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/Path.h"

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
      {"F8_E4M3", 1,
       [](Builder b) -> Type { return b.getType<Float8E4M3FNType>(); }},
      {"F8_E5M2", 1,
       [](Builder b) -> Type { return b.getType<Float8E5M2Type>(); }},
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

Type TensorFile::getElementType(MLIRContext *context, StringRef dtype) {
  const Dtype *known = lookupDtype(dtype);
  return known ? known->getType(Builder(context)) : Type();
}

Error TensorFile::add(StringRef name, Tensor tensor) {
  auto fail = [&](const Twine &problem) {
    return makeFileError(path, "tensor '" + name + "' " + problem);
  };
  if (llvm::any_of(tensor.shape, [](int64_t size) { return size < 0; }))
    return fail("has a negative size");
  // A tensor of another dtype does no harm until it is asked for.
  if (const Dtype *dtype = lookupDtype(tensor.dtype)) {
    uint64_t bytes = dtype->bytes;
    for (uint64_t size : tensor.shape)
      bytes = llvm::SaturatingMultiply(bytes, size);
    if (bytes != tensor.size)
      return fail(formatv("has {0} bytes, which does not fit {1} {2}",
                          tensor.size, tensor.dtype,
                          llvm::interleaved_array(tensor.shape)));
  }
  if (!tensors.try_emplace(name, std::move(tensor)).second)
    return fail("is listed twice");
  return Error::success();
}

Error TensorFile::checkRanges() const {
  using Range = std::tuple<uint64_t, uint64_t, StringRef>;
  DenseMap<const InputFile *, SmallVector<Range>> ranges;
  for (const auto &[name, tensor] : tensors)
    if (tensor.size)
      ranges[tensor.file].emplace_back(tensor.offset, tensor.size, name);

  for (const std::unique_ptr<InputFile> &file : files) {
    llvm::sort(ranges[file.get()]);
    uint64_t end = 0;
    for (auto [offset, size, name] : ranges[file.get()]) {
      if (offset < end)
        return makeFileError(path, "tensor '" + name + "' overlaps another");
      end = offset + size;
    }
    if (end > file->getSize())
      return makeFileError(
          file->getPath(),
          formatv("the file is cut off: it has {0} of {1} bytes",
                  file->getSize(), end));
  }
  return Error::success();
}

Error TensorFile::readSafetensors() {
  Expected<InputFile> opened = InputFile::open(path);
  if (!opened)
    return opened.takeError();
  const InputFile &file =
      *files.emplace_back(std::make_unique<InputFile>(std::move(*opened)));
  // The header's length, and the brace that opens it.
  constexpr uint64_t kLengthBytes = 8;
  char start[kLengthBytes + 1];
  if (Error error = file.read(0, start))
    return error;
  if (start[kLengthBytes] != '{')
    return makeFileError(path, "not a safetensors file");
  uint64_t headerBytes = llvm::support::endian::read64le(start);
  Expected<json::Object> header = file.readJson(kLengthBytes, headerBytes);
  if (!header)
    return header.takeError();
  header->erase("__metadata__");

  for (auto &[key, entry] : *header) {
    StringRef name = key;
    std::string dtype;
    std::vector<int64_t> shape, range;
    json::Path::Root root;
    json::ObjectMapper mapper(entry, root);
    if (!mapper || !mapper.map("dtype", dtype) || !mapper.map("shape", shape) ||
        !mapper.map("data_offsets", range))
      return makeFileError(path,
                           "tensor '" + name +
                               "' needs a dtype, a shape and data_offsets");
    if (range.size() != 2 || range[0] < 0 || range[1] < range[0])
      return makeFileError(path,
                           "tensor '" + name + "' has invalid data_offsets");
    uint64_t size = range[1] - range[0];
    if (Error error = add(name, {dtype, llvm::to_vector<4>(shape), &file,
                                 kLengthBytes + headerBytes + range[0], size}))
      return error;
  }
  return Error::success();
}

/// How safetensors would call the elements of a tensor in a shard.
static std::string getShardDtype(StringRef dtype, StringRef format) {
  // That format is named for every tensor, but applied to float32 alone.
  return llvm::StringSwitch<StringRef>(dtype)
      .Case("float32", format == "f32-to-bf16" ? "BF16" : "F32")
      .Case("float16", "F16")
      .Case("bfloat16", "BF16")
      .Case("uint32", "U32")
      .Cases({"float8_e4m3fn", "e4m3_float8"}, "F8_E4M3")
      .Cases({"float8_e5m2", "e5m2_float8"}, "F8_E5M2")
      .Default(dtype)
      .str();
}

Error TensorFile::readShard(const json::Value &record) {
  json::Path::Root root;
  json::ObjectMapper shard(record, root);
  std::string dataPath;
  uint64_t bytes = 0;
  if (!shard || !shard.map("dataPath", dataPath) ||
      !shard.map("nbytes", bytes) || !record.getAsObject()->getArray("records"))
    return makeFileError(path, "a shard needs a dataPath, nbytes and records");
  if (!staysInFolder(dataPath))
    return makeFileError(path, "the shard '" + dataPath +
                                   "' is not a file inside the folder");
  Expected<InputFile> opened =
      InputFile::open(joinPath(llvm::sys::path::parent_path(path), dataPath));
  if (!opened)
    return opened.takeError();
  const InputFile &file =
      *files.emplace_back(std::make_unique<InputFile>(std::move(*opened)));
  if (file.getSize() != bytes)
    return makeFileError(file.getPath(),
                         formatv("the file has {0} bytes, but {1} lists {2}",
                                 file.getSize(),
                                 llvm::sys::path::filename(path), bytes));

  for (const json::Value &entry : *record.getAsObject()->getArray("records")) {
    std::string name, dtype, format;
    std::vector<int64_t> shape;
    uint64_t offset = 0, size = 0;
    json::ObjectMapper tensor(entry, root);
    if (!tensor || !tensor.map("name", name) || !tensor.map("shape", shape) ||
        !tensor.map("dtype", dtype) || !tensor.map("format", format) ||
        !tensor.map("nbytes", size) || !tensor.map("byteOffset", offset))
      return makeFileError(path, "a tensor of '" + dataPath +
                                     "' needs a name, a shape, a dtype, a "
                                     "format, nbytes and a byteOffset");
    if (format != "raw" && format != "f32-to-bf16")
      return makeFileError(path, "tensor '" + name + "' has the format '" +
                                     format + "'; expected raw or f32-to-bf16");
    if (llvm::SaturatingAdd(offset, size) > bytes)
      return makeFileError(path, "tensor '" + name + "' ends outside '" +
                                     dataPath + "'");
    if (Error error =
            add(name, {getShardDtype(dtype, format), llvm::to_vector<4>(shape),
                       &file, offset, size}))
      return error;
  }
  return Error::success();
}

Error TensorFile::readShardIndex() {
  Expected<json::Object> index = readJsonFile(path);
  if (!index)
    return index.takeError();
  const json::Array *shards = index->getArray("records");
  if (!shards)
    return makeFileError(path, "'records' is missing");
  for (const json::Value &shard : *shards)
    if (Error error = readShard(shard))
      return error;
  return Error::success();
}

Expected<TensorFile> TensorFile::open(StringRef path) {
  TensorFile result;
  result.path = path;
  if (Error error = path.ends_with(".json") ? result.readShardIndex()
                                            : result.readSafetensors())
    return error;
  if (Error error = result.checkRanges())
    return error;
  return result;
}

Expected<const TensorFile::Tensor &>
TensorFile::get(StringRef name, RankedTensorType type) const {
  auto found = tensors.find(name);
  if (found == tensors.end())
    return makeFileError(path, "there is no tensor '" + name + "'");
  const Tensor &tensor = found->second;
  if (getElementType(type.getContext(), tensor.dtype) !=
          type.getElementType() ||
      ArrayRef(tensor.shape) != type.getShape())
    return makeFileError(
        path, formatv("tensor '{0}' is {1} {2}, but {3} is expected", name,
                      tensor.dtype, llvm::interleaved_array(tensor.shape),
                      Type(type)));
  return tensor;
}
