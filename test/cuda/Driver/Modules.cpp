// Entry points that load modules and launch their kernels.

#include "Driver/Driver.h"

#include <algorithm>
#include <cstring>

using namespace fakecuda;

namespace {

/// What a kernel may use without opting in.
constexpr unsigned defaultSharedBytes = 48 << 10;

struct Module : Object {
  const char *getKind() const override { return "module"; }
  std::map<std::string, Handle> functions;
  std::vector<uint64_t> variables;
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  Extents grid, block;
  unsigned sharedBytes;
  Handle stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

enum { JitErrorLog = 5, JitErrorLogBytes = 6 };
enum { MaxDynamicSharedBytes = 8, PreferredCarveout = 9 };
enum { ProgrammaticSerialization = 6 };

void checkCompatible(const Settings &settings, const ModuleSyntax &syntax) {
  if (syntax.version > settings.getPTXVersion())
    throw Error{Result::UnsupportedPTXVersion, ""};
  int needed = syntax.target.capability;
  if (syntax.target.specific ? needed != settings.capability
                             : needed > settings.capability)
    fail(Result::InvalidPTX, "PTX for sm_%d%s cannot run on sm_%d", needed,
         syntax.target.specific ? "a" : "", settings.capability);
}

Handle loadModule(Driver &driver, std::string_view text) {
  ModuleSyntax syntax = parsePTX(text);
  checkCompatible(driver.settings, syntax);
  auto module = std::make_unique<Module>();
  Globals globals;
  for (const Variable &variable : syntax.variables) {
    if (variable.space != Space::Global)
      continue;
    size_t bytes = std::max<size_t>(variable.bytes, variable.initial.size());
    uint64_t address = driver.memory.allocate(bytes, /*poison=*/false);
    std::ranges::copy(variable.initial, driver.memory.getBytes(address, bytes));
    module->variables.push_back(globals[variable.name] = address);
  }
  std::vector<Kernel> kernels;
  for (const Entry &entry : syntax.entries)
    kernels.push_back(decodeKernel(syntax, entry, globals));
  for (Kernel &kernel : kernels) {
    auto function = std::make_unique<Function>();
    if (kernel.staticSharedBytes > defaultSharedBytes)
      fail(Result::InvalidPTX, "too much static shared memory");
    function->maxDynamicSharedBytes =
        defaultSharedBytes - kernel.staticSharedBytes;
    std::string name = kernel.name;
    function->kernel = std::move(kernel);
    module->functions[name] = driver.add(std::move(function));
  }
  return driver.add(std::move(module));
}

void checkShape(const LaunchConfig &config, const Function &function) {
  auto [x, y, z] = config.grid;
  require(x && y && z && x < 1u << 31 && y < 1u << 16 && z < 1u << 16,
          "the grid is empty or too large");
  uint64_t threads =
      uint64_t(config.block[0]) * config.block[1] * config.block[2];
  const Kernel &kernel = function.kernel;
  require(threads && threads <= std::min(kernel.maxThreads, 1024u),
          "the block is empty or too large");
  require(!kernel.requiredThreads || threads == kernel.requiredThreads,
          "the block is not that of .reqntid");
  require(config.sharedBytes <= function.maxDynamicSharedBytes,
          "the kernel has not opted in to this much shared memory");
}

bool isDependent(const Settings &settings, const LaunchConfig &config) {
  bool dependent = false;
  for (unsigned i = 0; i < config.attributeCount; ++i) {
    require(config.attributes[i].id == ProgrammaticSerialization,
            "unknown attribute");
    dependent = config.attributes[i].value[0];
  }
  if (dependent && settings.capability < 90)
    fail(Result::NotSupported, "a dependent launch needs sm_90");
  return dependent;
}

} // namespace

FAKE_CUDA_API cuModuleLoadDataEx(Handle *module, const char *image,
                                 unsigned optionCount, const int *options,
                                 void **values) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    driver.forbidCapture();
    char *log = nullptr;
    size_t logBytes = 0;
    for (unsigned i = 0; i < optionCount; ++i) {
      require(options[i] == JitErrorLog || options[i] == JitErrorLogBytes,
              "unknown option");
      if (options[i] == JitErrorLog)
        log = static_cast<char *>(values[i]);
      else
        logBytes = reinterpret_cast<size_t>(values[i]);
    }
    bool isCubin = std::string_view(image).starts_with("\177ELF");
    note(isCubin ? "cubin" : "ptx");
    if (isCubin)
      throw Error{Result::NoBinaryForGPU, ""};
    try {
      *module = loadModule(driver, image);
    } catch (const Error &error) {
      if (log)
        std::snprintf(log, logBytes, "%s", error.message.c_str());
      throw;
    }
  });
}

FAKE_CUDA_API cuModuleUnload(Handle handle) {
  return call(__func__, Needs::ContextEvenAfterFault, [&](Driver &driver) {
    driver.forbidCapture();
    driver.drainAll();
    Module &module = driver.get<Module>(handle);
    for (auto &[name, function] : module.functions)
      driver.destroy<Function>(function);
    for (uint64_t address : module.variables)
      driver.memory.release(address);
    driver.destroy<Module>(handle);
  });
}

FAKE_CUDA_API cuModuleGetFunction(Handle *function, Handle module,
                                  const char *name) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    auto &functions = driver.get<Module>(module).functions;
    if (!functions.contains(name))
      throw Error{Result::NotFound, ""};
    *function = functions[name];
  });
}

FAKE_CUDA_API cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    note("attribute=" + std::to_string(attribute) +
         " value=" + std::to_string(value));
    Function &function = driver.get<Function>(handle);
    if (attribute == PreferredCarveout)
      return require(value >= -1 && value <= 100, "that is no percentage");
    require(attribute == MaxDynamicSharedBytes, "unknown attribute");
    require(value >= 0 && value <= driver.settings.getSharedBytes() -
                                       int(function.kernel.staticSharedBytes),
            "the GPU has less shared memory");
    function.maxDynamicSharedBytes = value;
  });
}

FAKE_CUDA_API cuLaunchKernelEx(const LaunchConfig *config, Handle handle,
                               void **arguments, void **extra) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    const Function &function = driver.get<Function>(handle);
    const Kernel &kernel = function.kernel;
    checkShape(*config, function);
    require(!extra && (arguments || kernel.parameters.empty()),
            "the arguments must be in kernelParams");
    Launch launch{config->grid, config->block, config->sharedBytes,
                  std::vector<uint8_t>(kernel.parameterBytes),
                  isDependent(driver.settings, *config)};
    for (auto [offset, bytes] : kernel.parameters)
      std::memcpy(&launch.parameters[offset], *arguments++, bytes);
    note("kernel=" + kernel.name + " grid=" + std::to_string(launch.grid[0]) +
         " block=" + std::to_string(launch.block[0]) +
         " shared=" + std::to_string(launch.dynamicSharedBytes) +
         " dependent=" + std::to_string(launch.dependent));
    auto run = [&driver, handle, launch](bool overlaps) mutable {
      const Kernel &loaded = driver.get<Function>(handle).kernel;
      launch.dependent = overlaps;
      if (!driver.settings.skipsKernels)
        runKernel(loaded, launch, driver.memory, driver.chain);
    };
    driver.get<Stream>(config->stream)
        .enqueue({Command::Kernel, run, launch.dependent});
  });
}
