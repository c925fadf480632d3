//===- GGUF.cpp - The header of a GGUF file -------------------------------===//

#include "LLMDialect/Support/GGUF.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
namespace json = llvm::json;

namespace {
enum class ValueType : uint8_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  String,
  Array,
  U64,
  I64,
  F64
};

/// Keeps the first problem, after which everything reads as zero.
class Parser {
public:
  explicit Parser(StringRef bytes) : bytes(bytes) {}
  void parse(GGUFHeader &header);

  std::string problem;

private:
  bool isFine() const { return problem.empty(); }
  void fail(const Twine &message) {
    if (isFine())
      problem = (subject + message).str();
  }

  StringRef take(uint64_t count);
  template <typename T>
  T read() {
    StringRef data = take(sizeof(T));
    return isFine() ? llvm::support::endian::read<T>(data.data(),
                                                     llvm::endianness::little)
                    : T();
  }
  template <typename T = uint64_t>
  uint64_t readCount(StringRef what, uint64_t limit);
  /// Reads the name of a key or a tensor, which later problems are about.
  std::string readName(StringRef kind);
  ValueType readType();
  json::Value readValue(ValueType type);
  json::Value readArray();
  GGUFHeader::Tensor readTensor();
  void readVersion();
  void placeTensors(GGUFHeader &header);

  StringRef bytes;
  uint64_t position = 0, items = 0;
  std::string subject;
};
} // namespace

StringRef Parser::take(uint64_t count) {
  if (count > GGUFHeader::kMaxBytes - position)
    fail(formatv("the header exceeds the limit of {0} MiB",
                 GGUFHeader::kMaxBytes >> 20));
  else if (count > bytes.size() - position)
    fail("the file is cut off in its header");
  if (!isFine())
    return {};
  position += count;
  return bytes.substr(position - count, count);
}

template <typename T>
uint64_t Parser::readCount(StringRef what, uint64_t limit) {
  uint64_t count = read<T>();
  if (count > limit)
    fail(formatv("{0} {1} exceed the limit of {2}", count, what, limit));
  return isFine() ? count : 0;
}

std::string Parser::readName(StringRef kind) {
  subject.clear();
  StringRef name =
      take(readCount("bytes in a name", GGUFHeader::kMaxNameBytes));
  if (!json::isUTF8(name))
    fail("the name of a " + kind + " is not UTF-8");
  if (!isFine())
    return {};
  subject = (kind + " '" + name + "': ").str();
  return name.str();
}

ValueType Parser::readType() {
  auto type = read<uint32_t>();
  if (type > static_cast<uint32_t>(ValueType::F64))
    fail("the type " + Twine(type) + " is unknown");
  return isFine() ? static_cast<ValueType>(type) : ValueType::U8;
}

json::Value Parser::readArray() {
  ValueType type = readType();
  if (type == ValueType::Array)
    fail("arrays of arrays are not supported");
  auto count = read<uint64_t>();
  items = llvm::SaturatingAdd(items, count);
  if (items > GGUFHeader::kMaxItems)
    fail(
        formatv("arrays exceed the limit of {0} items", GGUFHeader::kMaxItems));
  json::Array array;
  while (array.size() < count && isFine())
    array.push_back(readValue(type));
  return array;
}

json::Value Parser::readValue(ValueType type) {
  switch (type) {
  case ValueType::U8:
    return int64_t{read<uint8_t>()};
  case ValueType::I8:
    return int64_t{read<int8_t>()};
  case ValueType::U16:
    return read<uint16_t>();
  case ValueType::I16:
    return read<int16_t>();
  case ValueType::U32:
    return read<uint32_t>();
  case ValueType::I32:
    return read<int32_t>();
  case ValueType::U64:
    return read<uint64_t>();
  case ValueType::I64:
    return read<int64_t>();
  case ValueType::F32:
    return llvm::bit_cast<float>(read<uint32_t>());
  case ValueType::F64:
    return llvm::bit_cast<double>(read<uint64_t>());
  case ValueType::Bool:
    return read<uint8_t>() != 0;
  case ValueType::String: {
    StringRef text = take(read<uint64_t>());
    return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
  }
  case ValueType::Array:
    return readArray();
  }
  llvm_unreachable("readType gives only these");
}

static std::string describeUnsupported(uint32_t number) {
  static constexpr std::pair<uint32_t, StringLiteral> kNames[] = {
      {9, "Q8_1"},     {15, "Q8_K"},   {16, "IQ2_XXS"}, {17, "IQ2_XS"},
      {18, "IQ3_XXS"}, {19, "IQ1_S"},  {20, "IQ4_NL"},  {21, "IQ3_S"},
      {22, "IQ2_S"},   {23, "IQ4_XS"}, {29, "IQ1_M"},   {34, "TQ1_0"},
      {35, "TQ2_0"},   {39, "MXFP4"},  {40, "NVFP4"}};
  std::string name = std::to_string(number);
  for (auto [known, spelling] : kNames)
    if (known == number)
      name = spelling;
  auto supported = llvm::map_range(
      GGUFType::getAll(), [](const GGUFType &type) { return type.name; });
  return "the type " + name + " is not supported; expected one of " +
         llvm::join(supported, ", ");
}

GGUFHeader::Tensor Parser::readTensor() {
  GGUFHeader::Tensor tensor;
  tensor.name = readName("tensor");
  tensor.shape.resize(readCount<uint32_t>("axes", GGUFHeader::kMaxRank));
  uint64_t elements = 1;
  for (int64_t &size : llvm::reverse(tensor.shape)) {
    size = static_cast<int64_t>(
        readCount("elements on an axis", GGUFHeader::kMaxSize));
    elements = llvm::SaturatingMultiply<uint64_t>(elements, size);
  }
  auto number = read<uint32_t>();
  tensor.offset = read<uint64_t>();
  tensor.type = GGUFType::lookup(number);
  if (!tensor.type) {
    fail(describeUnsupported(number));
    return tensor;
  }
  int64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (elements == 0)
    fail("an axis is empty");
  if (columns % tensor.type->blockSize != 0)
    fail(formatv("rows of {0} elements are not whole {1} blocks of {2}",
                 columns, tensor.type->name, tensor.type->blockSize));
  tensor.size = llvm::SaturatingMultiply<uint64_t>(
      elements / tensor.type->blockSize, tensor.type->blockBytes);
  return tensor;
}

void Parser::readVersion() {
  if (!bytes.starts_with(GGUFHeader::kMagic.take_front(bytes.size())))
    return fail("not a GGUF file");
  take(GGUFHeader::kMagic.size());
  auto version = read<uint32_t>();
  if (version != 0 && (version & 0xFFFF) == 0)
    fail("big-endian GGUF files are not supported");
  if (version != 2 && version != 3)
    fail(
        formatv("GGUF version {0} is not supported; expected 2 or 3", version));
}

/// Makes offsets count from the start of the file.
void Parser::placeTensors(GGUFHeader &header) {
  subject.clear();
  uint64_t alignment = 32;
  if (const json::Value *value = header.metadata.get("general.alignment"))
    alignment = value->getAsUINT64().value_or(0);
  if (!llvm::isPowerOf2_64(alignment) || alignment > GGUFHeader::kMaxBytes)
    return fail("'general.alignment' must be a power of two up to 2^26");

  uint64_t start = llvm::alignTo(position, alignment), end = 0;
  for (GGUFHeader::Tensor &tensor : header.tensors) {
    if (tensor.offset % alignment != 0)
      return fail("tensor '" + tensor.name + "' is not aligned");
    tensor.offset = llvm::SaturatingAdd(tensor.offset, start);
    end = std::max(end, llvm::SaturatingAdd(tensor.offset, tensor.size));
  }
  if (end > bytes.size())
    fail(formatv("the file is cut off: it has {0} of {1} bytes", bytes.size(),
                 end));
}

void Parser::parse(GGUFHeader &header) {
  readVersion();
  uint64_t tensors = readCount("tensors", GGUFHeader::kMaxTensors);
  uint64_t keys = readCount("keys", GGUFHeader::kMaxKeys);
  while (header.metadata.size() < keys && isFine()) {
    std::string key = readName("key");
    json::Value value = readValue(readType());
    guardIntegerCasts(value);
    if (!header.metadata.try_emplace(std::move(key), std::move(value)).second)
      fail("it is listed twice");
  }
  while (header.tensors.size() < tensors && isFine())
    header.tensors.push_back(readTensor());
  if (isFine())
    placeTensors(header);
}

Expected<GGUFHeader> GGUFHeader::parse(StringRef path, StringRef bytes) {
  GGUFHeader header;
  Parser parser(bytes);
  parser.parse(header);
  if (!parser.problem.empty())
    return makeFileError(path, parser.problem);
  return header;
}

Expected<GGUFHeader> GGUFHeader::read(const InputFile &file) {
  auto buffer = file.map(0, file.getSize());
  if (!buffer)
    return buffer.takeError();
  return parse(file.getPath(), (*buffer)->getBuffer());
}

bool llm::isGGUF(StringRef path) {
  if (path.ends_with_insensitive(".gguf"))
    return true;
  std::optional<InputFile> file =
      llvm::expectedToOptional(InputFile::open(path));
  char magic[GGUFHeader::kMagic.size()];
  return file && !errorToBool(file->read(0, magic)) &&
         StringRef(magic, sizeof(magic)) == GGUFHeader::kMagic;
}
