//===- Link.cpp - Linking in this process ---------------------------------===//

#include "Codegen.h"

#include "lld/Common/Driver.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

llvm::Error mlir::llm::linkLibrary(const std::string &object,
                                   const std::string &library) {
  // LLD keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);

  std::string log;
  llvm::raw_string_ostream stream(log);
  lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--no-undefined", "-Bsymbolic", "--threads=1",
       "--no-mmap-output-file", "-o", library.c_str(), object.c_str()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode == 0)
    return llvm::Error::success();
  return llvm::createStringError("cannot link the generated code by itself:\n" +
                                 StringRef(log).rtrim());
}
