//===- StagedFolder.h - Replacing a bundle in one step ----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_STAGEDFOLDER_H
#define LLMDIALECT_LIB_BUNDLE_STAGEDFOLDER_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <filesystem>
#include <set>

namespace mlir::llm {

/// A hidden folder beside a bundle's destination, which takes its place when it
/// is complete and is removed otherwise.
class StagedFolder {
public:
  StagedFolder() = default;
  StagedFolder(const StagedFolder &) = delete;
  ~StagedFolder();

  /// Fails unless `destination` is absent, an empty folder or a bundle.
  llvm::Error create(StringRef destination);
  /// The path at which to write the bundle's file `name`.
  std::string addFile(StringRef name);
  const std::set<std::string> &getFiles() const { return files; }
  /// Moves the folder into place. What a user had added to the bundle there is
  /// carried over.
  llvm::Error commit();

private:
  llvm::Error keepUsersFiles();

  std::filesystem::path destination, staging;
  /// Locked while this process lives, which tells the folder from a leftover.
  int lock = -1;
  std::set<std::string> files;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_STAGEDFOLDER_H
