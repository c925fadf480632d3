//===- Npy.cpp - NumPy's array files --------------------------------------===//

#include "Npy.h"

#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

static_assert(std::endian::native == std::endian::little);

namespace llm::run {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr uint32_t maxHeaderBytes = 65535;
constexpr int64_t maxDataBytes = int64_t{1} << 40;
constexpr size_t alignment = 64;

struct NumPyType {
  std::string_view code, name;
};

/// The first ones are indexed by LlmDType, up to the uint8 that stands for all
/// its later types. The others only name a mismatch.
constexpr std::array<NumPyType, 14> numPyTypes = {{{"f2", "float16"},
                                                   {"u2", "uint16"},
                                                   {"f4", "float32"},
                                                   {"f8", "float64"},
                                                   {"b1", "bool"},
                                                   {"i1", "int8"},
                                                   {"i2", "int16"},
                                                   {"i4", "int32"},
                                                   {"i8", "int64"},
                                                   {"u1", "uint8"},
                                                   {"u4", "uint32"},
                                                   {"u8", "uint64"},
                                                   {"c8", "complex64"},
                                                   {"O", "object"}}};

const NumPyType &getNumPyType(LlmDType dtype) {
  return numPyTypes[std::min(dtype, LLM_F8E4M3FN)];
}

struct Header {
  /// The type without its byte order, such as "f4".
  std::string code;
  bool isBigEndian = false, isFortranOrder = false;
  std::vector<int64_t> shape;
};

/// Parses the Python dictionary in a header.
class HeaderParser {
public:
  HeaderParser(std::string_view text, const std::string &path)
      : text(text), path(path) {}

  Header parse() {
    Header header;
    bool hasOrder = false, hasShape = false;
    expect("{");
    parseList("}", [&] {
      std::string_view key = parseString();
      expect(":");
      if (key == "descr") {
        parseType(header);
      } else if (key == "fortran_order") {
        hasOrder = true;
        header.isFortranOrder = accept("True");
        if (!header.isFortranOrder)
          expect("False");
      } else if (key == "shape" && !hasShape) {
        hasShape = true;
        expect("(");
        parseList(")", [&] { header.shape.push_back(parseSize()); });
      } else {
        reject("descr, fortran_order or shape");
      }
    });
    if (header.code.empty() || !hasOrder || !hasShape)
      reject("descr, fortran_order and shape");
    return header;
  }

private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail(path, ": damaged .npy header: expected ", expected);
  }

  void skipSpace() {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  }

  bool accept(std::string_view token) {
    skipSpace();
    if (!text.starts_with(token))
      return false;
    text.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      reject(token);
  }

  template <typename Element>
  void parseList(std::string_view end, Element parseElement) {
    while (!accept(end)) {
      parseElement();
      if (!accept(",")) {
        expect(end);
        return;
      }
    }
  }

  std::string_view parseString() {
    size_t end = accept("'")    ? text.find('\'')
                 : accept("\"") ? text.find('"')
                                : std::string_view::npos;
    if (end == std::string_view::npos)
      reject("a string");
    std::string_view value = text.substr(0, end);
    text.remove_prefix(end + 1);
    return value;
  }

  int64_t parseSize() {
    skipSpace();
    int64_t size = -1;
    const char *end =
        std::from_chars(text.data(), text.data() + text.size(), size).ptr;
    if (size < 0)
      reject("a size");
    text.remove_prefix(end - text.data());
    accept("L"); // Python 2's long integers.
    return size;
  }

  void parseType(Header &header) {
    if (accept("["))
      fail(path, ": structured arrays are not supported");
    std::string_view type = parseString();
    header.isBigEndian = type.starts_with('>');
    header.code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  }

  std::string_view text;
  const std::string &path;
};

[[noreturn]] void failCutOff(const std::string &path, int64_t missing) {
  fail(path, ": the file is cut off: ", missing, " more bytes were expected");
}

void readExactly(std::istream &stream, void *data, int64_t bytes,
                 const std::string &path) {
  if (!stream.read(static_cast<char *>(data), bytes))
    failCutOff(path, bytes - stream.gcount());
}

/// Keeps a header from claiming memory that its file cannot fill. A pipe has no
/// size to check.
void checkDataIsThere(std::istream &stream, int64_t bytes,
                      const std::string &path) {
  std::error_code isPipe;
  auto size = static_cast<int64_t>(std::filesystem::file_size(path, isPipe));
  if (int64_t end = stream.tellg() + bytes; !isPipe && end > size)
    failCutOff(path, end - size);
}

Header readHeader(std::istream &stream, const std::string &path) {
  std::string start(magic.size(), '\0');
  if (!stream.read(start.data(), std::ssize(start)) || start != magic)
    fail(path, start.starts_with("PK")
                   ? ": a .npz archive; save one array with numpy.save"
                   : ": not a .npy file");
  std::array<uint8_t, 2> version{};
  readExactly(stream, version.data(), version.size(), path);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0)
    fail(path, ": .npy format version ", +version[0], ".", +version[1],
         " is not supported; versions 1.0 to 3.0 are");

  uint32_t bytes = 0;
  readExactly(stream, &bytes, version[0] == 1 ? 2 : 4, path);
  if (bytes > maxHeaderBytes)
    fail(path, ": the header is over the limit of ", maxHeaderBytes, " bytes");
  std::string text(bytes, '\0');
  readExactly(stream, text.data(), bytes, path);
  return HeaderParser(text, path).parse();
}

void checkType(const Header &header, LlmDType dtype, const std::string &path) {
  // NumPy saves the types of ml_dtypes as raw bytes, but float8_e5m2 as "f1".
  std::string_view code = getNumPyType(dtype).code;
  if (header.code == code ||
      (code[0] == 'u' && header.code == std::string{'V', code[1]}) ||
      (dtype == LLM_F8E5M2 && header.code == "f1"))
    return;
  const auto *found =
      std::ranges::find(numPyTypes, header.code, &NumPyType::code);
  fail(path, ": the array has the type ",
       found == numPyTypes.end() ? header.code : found->name,
       " and the function takes ", llmDTypeGetName(dtype), ", saved as ",
       getNumPyType(dtype).name);
}

int64_t countBytes(const LlmTensor &tensor) {
  int64_t bytes = llmDTypeGetBytes(tensor.dtype);
  for (int axis = 0; axis < tensor.rank; ++axis)
    bytes *= tensor.buffer.shape[axis];
  return bytes;
}

Array allocate(LlmTensor tensor, const std::string &path) {
  size_t bytes = countBytes(tensor);
  tensor.buffer.data =
      std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (!tensor.buffer.data)
    fail(path, ": out of memory for its ", bytes, " bytes");
  return {{tensor.buffer.data, std::free}, tensor};
}

/// Copies `source`, whose first axis varies fastest, in row-major order.
void transpose(const LlmTensor &source, char *destination) {
  int64_t width = llmDTypeGetBytes(source.dtype);
  std::string_view bytes = getBytes(source);
  for (int64_t index = 0; index * width < std::ssize(bytes); ++index) {
    int64_t rest = index, offset = 0;
    for (int axis = 0; axis < source.rank; ++axis) {
      int64_t size = source.buffer.shape[axis];
      offset = offset * size + rest % size;
      rest /= size;
    }
    bytes.copy(destination + offset * width, width, index * width);
  }
}

} // namespace

Array readNpy(const std::string &path, LlmDType dtype) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream)
    fail(path, ": cannot open: ", std::strerror(errno));
  Header header = readHeader(stream, path);
  checkType(header, dtype, path);
  if (header.shape.size() > LLM_MAX_RANK)
    fail(path, ": the array has more than ", LLM_MAX_RANK, " axes");

  LlmTensor tensor{dtype, 0, {}};
  int64_t width = llmDTypeGetBytes(dtype), room = maxDataBytes / width;
  for (int64_t size : header.shape) {
    if (size > room)
      fail(path, ": the array is over the limit of ", maxDataBytes, " bytes");
    room /= std::max<int64_t>(size, 1);
    tensor.buffer.shape[tensor.rank++] = size;
  }

  int64_t bytes = countBytes(tensor);
  checkDataIsThere(stream, bytes, path);
  Array array = allocate(tensor, path);
  auto *data = static_cast<char *>(array.memory.get());
  readExactly(stream, data, bytes, path);
  if (header.isBigEndian)
    for (int64_t offset = 0; offset < bytes; offset += width)
      std::reverse(data + offset, data + offset + width);
  if (!header.isFortranOrder)
    return array;
  Array rowMajor = allocate(tensor, path);
  transpose(array.tensor, static_cast<char *>(rowMajor.memory.get()));
  return rowMajor;
}

std::string getNpyHeader(const LlmTensor &tensor) {
  std::ostringstream stream;
  stream << "{'descr': '" << (llmDTypeGetBytes(tensor.dtype) == 1 ? '|' : '<')
         << getNumPyType(tensor.dtype).code
         << "', 'fortran_order': False, 'shape': (";
  for (int axis = 0; axis < tensor.rank; ++axis)
    stream << tensor.buffer.shape[axis] << ", ";
  stream << ")}";

  std::string header = std::string(magic) + std::string{1, 0, 0, 0};
  size_t prefix = header.size();
  header += stream.str();
  header.resize((header.size() / alignment + 1) * alignment, ' ');
  header.back() = '\n';
  auto bytes = static_cast<uint16_t>(header.size() - prefix);
  std::memcpy(&header[prefix - sizeof(bytes)], &bytes, sizeof(bytes));
  return header;
}

std::string_view getBytes(const LlmTensor &tensor) {
  return {static_cast<const char *>(tensor.buffer.data),
          static_cast<size_t>(countBytes(tensor))};
}

} // namespace llm::run
