//===- StagedFolder.cpp - Replacing a bundle in one step ------------------===//

#include "StagedFolder.h"

#include "LLMDialect/Support/Files.h"
#include "Manifest.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Signals.h"

#include <cstdio>
#include <fcntl.h>
#include <random>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;
namespace fs = std::filesystem;

static Error check(const fs::path &path, std::error_code code) {
  return code ? makeFileError(path.native(), code.message()) : Error::success();
}

static std::vector<fs::path> list(const fs::path &folder,
                                  std::error_code &code) {
  std::vector<fs::path> paths;
  for (fs::directory_iterator it(folder, code), end; it != end;
       it.increment(code))
    paths.push_back(it->path());
  return paths;
}

/// What is in the bundle `folder` that the compiler did not put there.
static Expected<std::vector<fs::path>> findUsersFiles(const fs::path &folder) {
  std::error_code code;
  std::vector<fs::path> paths = list(folder, code);
  if (code && code != std::errc::no_such_file_or_directory)
    return check(folder, code);
  if (paths.empty())
    return paths;

  auto manifest = llvm::expectedToOptional(
      readJsonFile(joinPath(folder.native(), kManifestFile)));
  const llvm::json::Array *files =
      manifest ? manifest->getArray("files") : nullptr;
  if (!files || !manifest->getInteger("format_version") ||
      !manifest->getArray("functions"))
    return makeFileError(folder.native(), "the folder is neither empty nor a "
                                          "bundle, so it is not replaced");

  std::set<fs::path> ownFiles, ownFolders;
  for (const llvm::json::Value &name : *files) {
    fs::path path = folder / name.getAsString().value_or("").str();
    ownFolders.insert(path.parent_path());
    ownFiles.insert(path);
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!ownFolders.contains(paths[i]))
      continue;
    llvm::append_range(paths, list(paths[i], code));
    if (code)
      return check(paths[i], code);
  }
  llvm::erase_if(paths, [&](const fs::path &path) {
    return ownFiles.contains(path) || ownFolders.contains(path);
  });
  return paths;
}

/// Gives a descriptor that holds the lock of `folder`, or -1.
static int tryLock(const fs::path &folder) {
  int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0 || ::flock(descriptor, LOCK_EX | LOCK_NB) == 0)
    return descriptor;
  ::close(descriptor);
  return -1;
}

/// While the result lives, no other compiler stages or swaps a bundle in
/// `parent`. Each is brief, so a lock that lasts is not theirs and is ignored.
static auto takeTurn(const fs::path &parent) {
  int descriptor = tryLock(parent);
  for (int left = 1000; left && descriptor < 0 && errno == EWOULDBLOCK;
       --left) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    descriptor = tryLock(parent);
  }
  return llvm::scope_exit([descriptor] {
    if (descriptor >= 0)
      ::close(descriptor);
  });
}

/// Removes the staged folders of compilers that were killed.
static void removeLeftovers(const fs::path &parent, StringRef prefix) {
  std::error_code ignored;
  for (const fs::path &path : list(parent, ignored)) {
    if (!path.filename().native().starts_with(prefix))
      continue;
    if (int descriptor = tryLock(path); descriptor >= 0) {
      fs::remove_all(path, ignored);
      ::close(descriptor);
    }
  }
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  if (!staging.empty())
    fs::remove_all(staging, ignored);
  for (const std::string &name : files)
    llvm::sys::DontRemoveFileOnSignal((staging / name).native());
  if (lock >= 0)
    ::close(lock);
}

Error StagedFolder::create(StringRef path) {
  std::error_code code, ignored;
  destination = fs::absolute(path.str(), code);
  if (!code)
    destination = fs::weakly_canonical(destination, code);
  if (code)
    return makeFileError(path, code.message());
  if (!destination.has_filename())
    destination = destination.parent_path();
  fs::path parent = destination.parent_path();
  fs::create_directories(parent, code);
  if (code)
    return check(parent, code);

  auto turn = takeTurn(parent);
  if (Error error = findUsersFiles(destination).takeError())
    return error;
  if (fs::equivalent(destination, ".", ignored))
    return makeFileError(path, "the current folder cannot be replaced; name "
                               "the bundle from outside it");

  std::string prefix = "." + destination.filename().native() + ".llm-partial-";
  removeLeftovers(parent, prefix);
  fs::path fresh = parent / (prefix + llvm::utohexstr(std::random_device()()));
  if (std::error_code failure = llvm::sys::fs::create_directory(
          fresh.native(), /*IgnoreExisting=*/false, llvm::sys::fs::all_all))
    return check(destination, failure);
  staging = fresh;
  lock = tryLock(staging);
  return Error::success();
}

std::string StagedFolder::addFile(StringRef name) {
  files.emplace(name);
  fs::path path = staging / name.str();
  // If this fails, so does writing the file.
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  llvm::sys::RemoveFileOnSignal(path.native());
  return path;
}

Error StagedFolder::keepUsersFiles() {
  Expected<std::vector<fs::path>> paths = findUsersFiles(destination);
  if (!paths)
    return paths.takeError();
  for (const fs::path &path : *paths) {
    fs::path name = path.lexically_relative(destination);
    if (files.contains(name))
      return makeFileError(path.native(),
                           "the new bundle would overwrite this "
                           "file, which was added to the old one");
    // With links the files are in both bundles, whenever the process may end.
    std::error_code code;
    fs::create_directories((staging / name).parent_path(), code);
    fs::copy(path, staging / name,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks |
                 fs::copy_options::create_hard_links,
             code);
    if (code)
      return makeFileError(path.native(),
                           "cannot keep this in the new bundle: " +
                               code.message());
  }
  return Error::success();
}

static std::error_code swapFolders(const fs::path &staging,
                                   const fs::path &destination) {
#ifdef __APPLE__
  int status = ::renamex_np(staging.c_str(), destination.c_str(), RENAME_SWAP);
#else
  int status = ::renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD,
                           destination.c_str(), RENAME_EXCHANGE);
#endif
  if (status == 0)
    return {};

  // Network file systems cannot swap, so there the name is absent for a moment.
  std::error_code code, ignored;
  fs::path old = destination;
  old += ".old" + staging.extension().native();
  fs::rename(destination, old, code);
  if (code)
    return code;
  fs::rename(staging, destination, code);
  fs::rename(old, code ? destination : staging, ignored);
  return code;
}

Error StagedFolder::commit() {
  auto turn = takeTurn(destination.parent_path());
  // This succeeds only if there is nothing to lose.
  std::error_code code;
  fs::rename(staging, destination, code);
  if (code != std::errc::directory_not_empty && code != std::errc::file_exists)
    return check(destination, code);
  if (Error error = keepUsersFiles())
    return error;
  return check(destination, swapFolders(staging, destination));
}
