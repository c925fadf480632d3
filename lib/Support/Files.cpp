//===- Files.cpp - Users' files -------------------------------------------===//

#include "LLMDialect/Support/Files.h"

#include "llvm/Support/Path.h"

#include <cmath>

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

Error llm::makeFileError(StringRef path, const Twine &message) {
  return llvm::createStringError("'" + path + "': " + message);
}

std::string llm::joinPath(StringRef folder, StringRef name) {
  SmallString<256> path(folder);
  llvm::sys::path::append(path, name);
  return std::string(path);
}

bool llm::staysInFolder(StringRef name) {
  namespace path = llvm::sys::path;
  return !name.empty() && !name.contains('\0') && !path::has_root_path(name) &&
         std::find(path::begin(name), path::end(name), "..") == path::end(name);
}

bool llm::isPresent(const Twine &path) {
  fs::file_status status;
  return !fs::status(path, status, /*follow=*/false);
}

Expected<InputFile> InputFile::open(StringRef path) {
  fs::file_status status;
  if (std::error_code code = fs::status(path, status))
    return makeFileError(path, code == std::errc::no_such_file_or_directory
                                   ? "the file is missing"
                                   : code.message());
  if (!fs::is_regular_file(status))
    return makeFileError(path, "not a regular file");
  if (status.getSize() == 0)
    return makeFileError(path, "the file is empty");

  Expected<fs::file_t> handle = fs::openNativeFileForRead(path);
  if (!handle)
    return makeFileError(path, toString(handle.takeError()));
  InputFile file(path, *handle, status.getSize());

  SmallString<64> start;
  start.resize(std::min<uint64_t>(file.size, 64));
  if (Error error = file.read(0, start))
    return error;
  if (start.starts_with("version https://git-lfs"))
    return makeFileError(path, "the file is a Git LFS pointer; fetch its "
                               "content with 'git lfs pull'");
  return file;
}

InputFile::InputFile(InputFile &&other)
    : path(std::move(other.path)),
      handle(std::exchange(other.handle, fs::kInvalidFile)), size(other.size) {}

InputFile::~InputFile() {
  if (handle != fs::kInvalidFile)
    (void)fs::closeFile(handle);
}

Error InputFile::read(uint64_t offset, MutableArrayRef<char> buffer) const {
  while (!buffer.empty()) {
    Expected<size_t> count = fs::readNativeFileSlice(handle, buffer, offset);
    if (!count)
      return makeFileError(path, toString(count.takeError()));
    if (*count == 0)
      return makeFileError(path, "the file is cut off");
    offset += *count;
    buffer = buffer.drop_front(*count);
  }
  return Error::success();
}

Expected<std::unique_ptr<llvm::MemoryBuffer>>
InputFile::map(uint64_t offset, uint64_t length) const {
  auto buffer = llvm::MemoryBuffer::getOpenFileSlice(
      handle, path, length, static_cast<int64_t>(offset));
  if (!buffer)
    return makeFileError(path, buffer.getError().message());
  return std::move(*buffer);
}

/// LLVM's parser recurses without a limit, so depth is measured beforehand.
static bool isNestedTooDeeply(StringRef text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      inString = !inString;
    else if (inString)
      i += c == '\\';
    else
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kMaxJsonDepth)
      return true;
  }
  return false;
}

void llm::guardIntegerCasts(json::Value &value) {
  constexpr double kFirstTooLarge = 0x1p63;
  if (json::Array *array = value.getAsArray())
    llvm::for_each(*array, guardIntegerCasts);
  else if (json::Object *object = value.getAsObject())
    llvm::for_each(llvm::make_second_range(*object), guardIntegerCasts);
  else if (value.getAsNumber() == kFirstTooLarge && !value.getAsUINT64())
    value = std::nextafter(kFirstTooLarge, 2 * kFirstTooLarge);
}

Expected<json::Object> InputFile::readJson(uint64_t offset,
                                           uint64_t length) const {
  if (length > kMaxJsonBytes)
    return makeFileError(path, Twine(length) +
                                   " bytes of JSON exceed the limit of " +
                                   Twine(kMaxJsonBytes >> 20) + " MiB");
  std::vector<char> bytes(length);
  if (Error error = read(offset, bytes))
    return error;
  StringRef text(bytes.data(), bytes.size());
  text.consume_front("\xEF\xBB\xBF"); // Some editors write a byte order mark.
  if (isNestedTooDeeply(text))
    return makeFileError(path, "JSON is nested more than " +
                                   Twine(kMaxJsonDepth) + " levels deep");

  Expected<json::Value> value = json::parse(text);
  if (!value)
    return makeFileError(path, "invalid JSON: " + toString(value.takeError()));
  guardIntegerCasts(*value);
  if (json::Object *object = value->getAsObject())
    return std::move(*object);
  return makeFileError(path, "expected a JSON object");
}

Error llm::writeFile(StringRef path,
                     function_ref<Error(raw_ostream &)> produce) {
  std::string content;
  llvm::raw_string_ostream buffer(content);
  if (Error error = produce(buffer))
    return error;

  // A pipe or a device is written to, and a link keeps pointing at its file.
  bool inPlace =
      path == "-" || (fs::exists(path) && !fs::is_regular_file(path));
  SmallString<256> destination, aside;
  if (fs::real_path(path, destination))
    destination = path;
  if (!inPlace) {
    fs::createUniquePath(".partial-%%%%%%%%", aside, /*MakeAbsolute=*/false);
    aside.insert(aside.begin(), destination.begin(), destination.end());
  }
  std::error_code code;
  {
    llvm::raw_fd_ostream stream(inPlace ? path : aside.str(), code);
    if (!code) {
      (stream << content).flush();
      code = stream.error();
      stream.clear_error();
    }
  }
  if (!inPlace && (code || (code = fs::rename(aside, destination))))
    (void)fs::remove(aside);
  return code ? makeFileError(path, code.message()) : Error::success();
}

Expected<json::Object> llm::readJsonFile(StringRef path) {
  Expected<InputFile> file = InputFile::open(path);
  if (!file)
    return file.takeError();
  return file->readJson(0, file->getSize());
}
