//===- Link.cpp - Linking in this process ---------------------------------===//

#include "Link.h"

#include "LLMDialect/Support/Files.h"
#include "lld/Common/Driver.h"
#include "llvm/ObjCopy/ConfigManager.h"
#include "llvm/ObjCopy/ObjCopy.h"
#include "llvm/Object/Binary.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>
#include <mutex>

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Triple;

static constexpr StringLiteral kELFLibrary = "model.so",
                               kMachOLibrary = "model.dylib";

llvm::Expected<StringRef> llm::getLibraryName(const Triple &triple) {
  if (triple.isOSBinFormatELF() && !triple.isOSDarwin())
    return kELFLibrary;
  if (triple.isOSBinFormatMachO() && !triple.isMacCatalystEnvironment() &&
      (triple.isMacOSX() || triple.getOS() == Triple::IOS))
    return kMachOLibrary;
  return llvm::createStringError(
      "bundles are linked for ELF platforms, macOS and iOS, but not for '" +
      triple.str() + "'; --emit-object works for it");
}

static Error runLLD(ArrayRef<std::string> arguments) {
  // LLD keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);

  std::string log;
  llvm::raw_string_ostream stream(log);
  lld::Result result = lld::lldMain(
      llvm::map_to_vector(arguments, [](auto &word) { return word.c_str(); }),
      stream, stream,
      {{lld::Gnu, &lld::elf::link}, {lld::Darwin, &lld::macho::link}});
  if (result.retCode == 0)
    return Error::success();
  return llvm::createStringError("cannot link the generated code by itself:\n" +
                                 StringRef(log).rtrim());
}

bool llm::canJoinObjects(const Triple &triple) {
  // LLD has no `-r` for Mach-O.
  return triple.isOSBinFormatELF();
}

static Error writeBytes(StringRef path, StringRef bytes) {
  return writeFile(path, [&](raw_ostream &stream) {
    stream << bytes;
    return Error::success();
  });
}

/// Lets any number of such objects into one program.
static Error localizeHiddenSymbols(const std::string &path) {
  auto binary = llvm::object::createBinary(path);
  if (!binary)
    return makeFileError(path, toString(binary.takeError()));
  llvm::objcopy::ConfigManager config;
  config.ELF.LocalizeHidden = true;
  return writeFile(path, [&](raw_ostream &stream) {
    return llvm::objcopy::executeObjcopyOnBinary(config, *binary->getBinary(),
                                                 stream);
  });
}

Error llm::joinObjects(ArrayRef<std::string> contents,
                       const std::string &path) {
  if (contents.size() == 1)
    return writeBytes(path, contents.front());
  std::vector<std::string> arguments = {
      "ld.lld", "-r", "--threads=1", "--no-mmap-output-file", "-o", path};
  std::deque<llvm::FileRemover> removers;
  for (auto [index, content] : llvm::enumerate(contents)) {
    const std::string &part =
        arguments.emplace_back(path + std::to_string(index));
    removers.emplace_back(part);
    if (Error error = writeBytes(part, content))
      return error;
  }
  if (Error error = runLLD(arguments))
    return error;
  return localizeHiddenSymbols(path);
}

static Error linkELF(const Triple &triple, const std::string &object,
                     const std::string &library) {
  std::vector<std::string> arguments = {
      "ld.lld",     "-shared",     "--no-undefined",
      "-Bsymbolic", "--threads=1", "--no-mmap-output-file",
      "-o",         library,       object};
  if (triple.isAndroid())
    llvm::append_values(arguments, "-zmax-page-size=16384",
                        "-zcommon-page-size=16384",
                        ("--soname=" + kELFLibrary).str());
  if (triple.isAArch64())
    arguments.emplace_back("--fix-cortex-a53-843419");
  return runLLD(arguments);
}

static Error linkMachO(const Triple &triple, const std::string &object,
                       const std::string &library) {
  std::string arch = triple.isX86() ? "x86_64" : "arm64";
  std::string platform = triple.isMacOSX()                 ? "macos"
                         : triple.isSimulatorEnvironment() ? "ios-simulator"
                                                           : "ios";
  std::string version = triple.getOSVersion().getAsString();

  // dyld refuses a library that does not name libSystem, even if it takes
  // nothing from it.
  std::string stub = library + ".libSystem.tbd";
  llvm::FileRemover remover(stub);
  if (Error error = writeFile(stub, [&](raw_ostream &stream) {
        stream << llvm::formatv("--- !tapi-tbd\n"
                                "tbd-version: 4\n"
                                "targets: [ {0}-{1} ]\n"
                                "install-name: /usr/lib/libSystem.B.dylib\n"
                                "...\n",
                                arch, platform);
        return Error::success();
      }))
    return error;
  return runLLD({"ld64.lld", "-dylib", "-arch", arch, "-platform_version",
                 platform, version, version, "-install_name",
                 ("@rpath/" + kMachOLibrary).str(), "--threads=1", "-o",
                 library, object, stub});
}

/// LLD maps its output, and so dies of SIGBUS on a full disk. Writing as much
/// beforehand gives an error instead.
static Error checkRoom(const std::string &object, const std::string &library) {
  // A library has its object's content, and headers and gaps of a few pages.
  constexpr uint64_t kExtraBytes = 128 << 10;
  uint64_t bytes = 0;
  if (std::error_code code = llvm::sys::fs::file_size(object, bytes))
    return makeFileError(object, code.message());
  llvm::FileRemover remover(library);
  return writeFile(library, [&](raw_ostream &stream) {
    stream.indent(bytes + kExtraBytes);
    return Error::success();
  });
}

Error llm::linkLibrary(const Triple &triple, const std::string &object,
                       const std::string &library) {
  if (Error error = checkRoom(object, library))
    return error;
  return (triple.isOSBinFormatMachO() ? linkMachO : linkELF)(triple, object,
                                                             library);
}
