//===- Bundle.cpp - Loaded code and weights -------------------------------===//

#include "Bundle.h"

#include "Error.h"
#include "Host.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <span>
#ifdef __ELF__
#include <elf.h>
#endif

namespace llm::runtime {

/// dlopen dies of SIGBUS on a library that is cut off. Linkers put the section
/// headers last, so the file is whole if they are.
static void checkLibraryIsWhole(const std::string &path) {
  Mapping file = Mapping::openFile(path);
#ifdef __ELF__
  Elf64_Ehdr header{};
  auto size = static_cast<size_t>(file.size());
  if (size < sizeof(header) || !file.text().starts_with(ELFMAG))
    fail(LLM_BAD_BUNDLE, path, ": not an ELF library");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.e_shoff > size ||
      size_t{header.e_shnum} * header.e_shentsize > size - header.e_shoff)
    fail(LLM_BAD_BUNDLE, path, ": the file is cut off at byte ", size);
#endif
}

void Bundle::CloseLibrary::operator()(void *handle) const { dlclose(handle); }

Bundle::Bundle(std::string folder, LlmBundleOptions options,
               const LlmCode *linked)
    : folder(std::move(folder)), manifest(Manifest::read(this->folder)) {
  Host host = Host::detect();
  host.checkRuns(manifest.target, this->folder);
  variant = host.chooseVariant(manifest.target);
  findEntries(linked ? *linked : loadLibrary());
  if (!manifest.weights.empty() && !manifest.weightsFile &&
      !options.randomWeights)
    fail(LLM_BAD_BUNDLE, this->folder,
         ": the bundle was compiled with --no-weights, so it runs only with "
         "--random-weights");
  if (manifest.device)
    device = std::make_unique<Device>(*manifest.device, options, this->folder);
  if (!manifest.weights.empty())
    weights = Weights::load(options.randomWeights ? std::nullopt
                                                  : manifest.weightsFile,
                            manifest.weights, device.get());
}

const LlmCode &Bundle::loadLibrary() {
  checkLibraryIsWhole(manifest.library);
  // The system knows a loaded library by its path, which a bundle that was
  // compiled again shares with the old one. Another spelling reaches the file.
  for (std::string path = manifest.library;;
       path.insert(path.rfind('/'), "/.")) {
    void *previous = library.get();
    library.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library)
      fail(LLM_BAD_BUNDLE, "cannot load the bundle's code: ", dlerror());
    if (void *code = dlsym(library.get(), manifest.code.c_str()))
      return *static_cast<const LlmCode *>(code);
    if (library.get() == previous)
      fail(LLM_BAD_BUNDLE, manifest.library, ": the symbol '", manifest.code,
           "' is missing, so the library is of another compilation than the "
           "manifest");
  }
}

void Bundle::findEntries(const LlmCode &code) {
  if (code.name != manifest.code)
    fail(LLM_BAD_BUNDLE, folder, ": the bundle's code is ", manifest.code,
         " and the program was given ", code.name,
         "; build it with this bundle's model.o and model.h");
  std::span symbols(code.symbols, code.symbolCount);
  for (Function &function : manifest.functions) {
    auto symbol = std::ranges::find(symbols, function.symbol, &LlmSymbol::name);
    if (symbol == symbols.end())
      fail(LLM_BAD_BUNDLE, folder, ": the symbol '", function.symbol,
           "' is missing from the bundle's code");
    function.entry = symbol->entry;
  }
}

const Function &Bundle::getFunction(std::string_view name) const {
  for (const Function &function : manifest.functions)
    if (function.name == name)
      return function;
  std::string names;
  for (const Function &function : manifest.functions)
    names += (names.empty() ? "" : ", ") + function.name;
  fail(LLM_INVALID_ARGUMENT, folder, ": there is no function '", name,
       "'; the bundle has ", names.empty() ? "none" : names);
}

const Model &Bundle::getModel() const {
  if (!manifest.model)
    fail(LLM_INVALID_ARGUMENT, folder,
         ": the bundle holds plain functions and no model");
  return *manifest.model;
}

const std::vector<Site> &Bundle::getSites() const {
  if (manifest.sites.empty())
    fail(LLM_INVALID_ARGUMENT, folder,
         ": the bundle has no marked kernel to profile; if it is of format "
         "version 1, compile it again");
  return manifest.sites;
}

} // namespace llm::runtime
