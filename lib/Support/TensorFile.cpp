//===- TensorFile.cpp - Files of named tensors ----------------------------===//

#include "LLMDialect/Support/TensorFile.h"

#include "LLMDialect/Support/GGUF.h"
#include "PackedTensors.h"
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

// Bounds what the users of a tensor list compute and allocate.
static constexpr uint64_t kMaxTensors = 1 << 18, kMaxRank = 16,
                          kMaxElements = uint64_t{1} << 40;

Error TensorFile::add(StringRef name, Tensor tensor) {
  auto fail = [&](const Twine &problem) {
    return makeFileError(path, "tensor '" + name + "' " + problem);
  };
  if (tensors.size() == kMaxTensors)
    return makeFileError(path, "the tensors exceed the limit of " +
                                   Twine(kMaxTensors));
  if (tensor.shape.size() > kMaxRank)
    return fail("exceeds the limit of " + Twine(kMaxRank) + " axes");
  uint64_t elements = 1;
  for (int64_t size : tensor.shape) {
    if (size < 0)
      return fail("has a negative size");
    // An empty axis must not hide the others, whose product may be taken first.
    elements = llvm::SaturatingMultiply<uint64_t>(elements, size ? size : 1);
  }
  if (elements > kMaxElements)
    return fail("exceeds the limit of 2^" + Twine(llvm::Log2_64(kMaxElements)) +
                " elements");
  // A tensor of another dtype does no harm until it is asked for.
  if (const Dtype *dtype = lookupDtype(tensor.dtype)) {
    if (dtype->bytes * ShapedType::getNumElements(tensor.shape) != tensor.size)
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

Expected<const InputFile &> TensorFile::openFile(StringRef file) {
  Expected<InputFile> opened = InputFile::open(file);
  if (!opened)
    return opened.takeError();
  return *files.emplace_back(std::make_unique<InputFile>(std::move(*opened)));
}

Error TensorFile::readSafetensors() {
  Expected<const InputFile &> opened = openFile(path);
  if (!opened)
    return opened.takeError();
  const InputFile &file = *opened;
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
  Expected<const InputFile &> opened =
      openFile(joinPath(llvm::sys::path::parent_path(path), dataPath));
  if (!opened)
    return opened.takeError();
  const InputFile &file = *opened;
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

Error TensorFile::readWeightMap(const json::Object &shards) {
  llvm::StringMap<TensorFile> opened;
  for (const auto *entry : json::sortedElements(shards)) {
    StringRef name = entry->first;
    StringRef shard = entry->second.getAsString().value_or("");
    if (!staysInFolder(shard))
      return makeFileError(path,
                           "tensor '" + name + "' is in '" + shard +
                               "', which is not a file inside the folder");
    // A shard is read once, however the index spells its name.
    SmallString<64> plain(shard);
    llvm::sys::path::remove_dots(plain);
    TensorFile &file = opened[plain];
    if (file.path.empty()) {
      file.path = joinPath(llvm::sys::path::parent_path(path), shard);
      if (Error error = file.readSafetensors())
        return error;
      if (Error error = file.checkRanges())
        return error;
      files.push_back(std::move(file.files.front()));
    }
    if (auto found = file.tensors.find(name); found != file.tensors.end())
      if (Error error = add(name, found->second))
        return error;
  }
  return Error::success();
}

Error TensorFile::readIndex() {
  Expected<json::Object> index = readJsonFile(path);
  if (!index)
    return index.takeError();
  if (StringRef(path).ends_with(".index.json")) {
    const json::Object *shards = index->getObject("weight_map");
    return shards ? readWeightMap(*shards)
                  : makeFileError(path, "'weight_map' is missing");
  }
  const json::Array *shards = index->getArray("records");
  if (!shards)
    return makeFileError(path, "'records' is missing");
  for (const json::Value &shard : *shards)
    if (Error error = readShard(shard))
      return error;
  return Error::success();
}

Expected<json::Object> TensorFile::readGGUFShard(StringRef shard) {
  Expected<const InputFile &> file = openFile(shard);
  if (!file)
    return file.takeError();
  Expected<GGUFHeader> header = GGUFHeader::read(*file);
  if (!header)
    return header.takeError();
  for (const GGUFHeader::Tensor &tensor : header->tensors)
    if (Error error = add(tensor.name, {tensor.type->name.str(), tensor.shape,
                                        &*file, tensor.offset, tensor.size}))
      return error;
  return std::move(header->metadata);
}

Error TensorFile::readGGUF() {
  if (Error error = readGGUFShard(path).moveInto(metadata))
    return error;
  int64_t count = metadata.getInteger("split.count").value_or(1);
  if (count <= 1)
    return Error::success();
  auto getSuffix = [&](int64_t number) -> std::string {
    return formatv("-{0:d5}-of-{1:d5}.gguf", number, count);
  };
  StringRef stem = path;
  if (!stem.consume_back(getSuffix(1)))
    return makeFileError(path, "this is one of several files; name the first, "
                               "which must end in " +
                                   getSuffix(1));
  for (int64_t number = 2; number <= count; ++number)
    if (Error error = readGGUFShard(stem.str() + getSuffix(number)).takeError())
      return error;
  return Error::success();
}

Expected<TensorFile> TensorFile::open(StringRef path) {
  TensorFile result;
  result.path = path;
  auto read = &TensorFile::readSafetensors;
  if (path.ends_with(".json"))
    read = &TensorFile::readIndex;
  else if (!path.ends_with(".safetensors") && isGGUF(path))
    read = &TensorFile::readGGUF;
  if (Error error = (result.*read)())
    return error;
  if (Error error = result.checkRanges())
    return error;
  return result;
}

Error TensorFile::Tensor::read(uint64_t start,
                               MutableArrayRef<char> bytes) const {
  if (!unpack)
    return file->read(offset + start, bytes);
  uint64_t rowBytes = size / shape.front(), first = start / rowBytes;
  uint64_t count = llvm::divideCeil(start + bytes.size(), rowBytes) - first;
  bool isWhole = count * rowBytes == bytes.size();
  std::vector<char> rows(isWhole ? 0 : count * rowBytes);
  if (Error error =
          unpack(static_cast<int64_t>(first), static_cast<int64_t>(count),
                 isWhole ? bytes.data() : rows.data()))
    return error;
  if (!isWhole)
    std::copy_n(&rows[start % rowBytes], bytes.size(), bytes.data());
  return Error::success();
}

Expected<TensorFile::Tensor> TensorFile::get(StringRef name) const {
  if (auto found = tensors.find(name); found != tensors.end())
    return found->second;
  auto [whole, part] = name.rsplit(':');
  if (!tensors.contains(whole))
    return makeFileError(path, "there is no tensor '" + name + "'");
  return getPackedPart(*this, whole, part);
}

Expected<TensorFile::Tensor> TensorFile::get(StringRef name,
                                             RankedTensorType type) const {
  Tensor tensor;
  if (Error error = get(name).moveInto(tensor))
    return error;
  if (getElementType(type.getContext(), tensor.dtype) !=
          type.getElementType() ||
      ArrayRef(tensor.shape) != type.getShape())
    return makeFileError(
        path, formatv("tensor '{0}' is {1} {2}, but {3} is expected", name,
                      tensor.dtype, llvm::interleaved_array(tensor.shape),
                      Type(type)));
  return tensor;
}
