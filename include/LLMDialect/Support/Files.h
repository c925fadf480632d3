//===- Files.h - Users' files -----------------------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_FILES_H
#define LLMDIALECT_SUPPORT_FILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::llm {

/// The largest JSON file or safetensors header that is read.
constexpr uint64_t kMaxJsonBytes = 32 << 20;
/// The deepest nesting of JSON arrays and objects that is read.
constexpr int kMaxJsonDepth = 64;

/// The error "'path': message".
llvm::Error makeFileError(StringRef path, const Twine &message);

std::string joinPath(StringRef folder, StringRef name);

/// Whether `name` is relative and never goes up. Looks at the text alone, since
/// the files of a hub cache are symbolic links that do lead out of their
/// folder.
bool staysInFolder(StringRef name);

/// Whether `path` names anything, a dangling symbolic link included.
bool isPresent(const Twine &path);

/// An open file that several threads may read at once.
class InputFile {
public:
  /// Fails unless `path` is a regular file with content of its own: not empty,
  /// and not a Git LFS pointer.
  static llvm::Expected<InputFile> open(StringRef path);

  InputFile(InputFile &&other);
  ~InputFile();

  StringRef getPath() const { return path; }
  uint64_t getSize() const { return size; }
  /// Fills `buffer` from the byte at `offset`.
  llvm::Error read(uint64_t offset, MutableArrayRef<char> buffer) const;
  /// Maps `length` bytes from `offset`, which must lie inside the file.
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
  map(uint64_t offset, uint64_t length) const;
  /// Parses `length` bytes from `offset` as a JSON object.
  llvm::Expected<llvm::json::Object> readJson(uint64_t offset,
                                              uint64_t length) const;

private:
  InputFile(StringRef path, llvm::sys::fs::file_t handle, uint64_t size)
      : path(path), handle(handle), size(size) {}

  std::string path;
  llvm::sys::fs::file_t handle;
  uint64_t size;
};

/// Makes `getAsInteger` safe to call anywhere in `value`. Its range check lets
/// the double 2^63 through to an undefined cast, so that becomes the next one.
void guardIntegerCasts(llvm::json::Value &value);

/// Reads a file that holds one JSON object.
llvm::Expected<llvm::json::Object> readJsonFile(StringRef path);

/// Writes what `produce` prints to `path`, or to standard output if that is
/// "-". A failure leaves an existing file as it was.
llvm::Error writeFile(StringRef path,
                      function_ref<llvm::Error(raw_ostream &)> produce);

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_FILES_H
