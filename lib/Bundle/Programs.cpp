//===- Programs.cpp - The device code of a bundle -------------------------===//

#include "Programs.h"

#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Support/Files.h"
#include "LLMDialect/Target/DeviceCode.h"
#include "StagedFolder.h"
#include "mlir/IR/Threading.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"

#include <map>

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

namespace {
/// One device module.
struct Alternative {
  Operation *module;
  ProgramAttr program;
  /// The name of its files, without their extension.
  std::string stem;
  int64_t bindings;
  DeviceCode code = {};
  std::string metal = {};
  /// The paths of its code and of a cubin for it, while a bundle is written.
  std::string path = {}, cubinPath = {};
  json::Object entry = {};
};

/// The code that one kind of driver takes.
struct Format {
  DeviceLanguage language;
  /// `kind` is the manifest's, and `pipeline` ends the name of one.
  StringLiteral name, extension, kind, pipeline;
};

// The runtime reaches Metal through Vulkan.
constexpr Format kSPIRV{DeviceLanguage::SPIRV, "SPIR-V", ".spv", "vulkan",
                        "spirv"};
constexpr Format kOpenCL{DeviceLanguage::OpenCL, "OpenCL C", ".cl", "opencl",
                         "opencl"};
constexpr Format kPTX{DeviceLanguage::PTX, "PTX", ".ptx", "cuda", "nvvm"};
} // namespace

static ProgramAttr getProgram(Operation &op) {
  return op.getAttrOfType<ProgramAttr>(
      LLMDialect::ProgramAttrHelper::getNameStr());
}

bool llm::isProgram(Operation &op) { return getProgram(op) != nullptr; }

/// The module's own name, if every file system takes it and keeps it distinct.
static std::string getStem(Operation &module, size_t number) {
  constexpr size_t kLongest = 100;
  auto symbol =
      module.getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
  StringRef name = symbol ? symbol.getValue() : "";
  bool isPlain =
      !name.empty() && name.size() <= kLongest && name[0] != '.' &&
      llvm::all_of(name, [](char c) {
        return llvm::isLower(c) || llvm::isDigit(c) || c == '_' || c == '.';
      });
  return isPlain ? name.str() : "program-" + std::to_string(number);
}

static const Format &getFormat(GPUAttr gpu) {
  if (isCUDA(gpu))
    return kPTX;
  return isOpenCL(gpu) ? kOpenCL : kSPIRV;
}

static const Format &getFormat(DeviceLanguage language) {
  if (language == kPTX.language)
    return kPTX;
  return language == kOpenCL.language ? kOpenCL : kSPIRV;
}

/// Runs `work` on several threads, and names the first program that fails.
static Error forEach(MLIRContext *context, MutableArrayRef<Alternative> all,
                     function_ref<Error(Alternative &)> work) {
  std::vector<std::string> errors(all.size());
  parallelFor(context, 0, all.size(),
              [&](size_t i) { errors[i] = toString(work(all[i])); });
  for (auto [alternative, error] : llvm::zip_equal(all, errors))
    if (!error.empty())
      return createStringError("program '" + alternative.stem + "': " + error);
  return Error::success();
}

static Error generate(Alternative &alternative, GPUAttr gpu, bool withMetal) {
  if (isCUDA(gpu))
    return emitPTX(alternative.module, gpu).moveInto(alternative.code);
  if (isOpenCL(gpu))
    return emitOpenCL(alternative.module).moveInto(alternative.code);
  if (Error error = emitSPIRV(alternative.module).moveInto(alternative.code))
    return error;
  if (!withMetal)
    return Error::success();
  return translateToMetal(alternative.code.bytes, alternative.bindings)
      .moveInto(alternative.metal);
}

/// The code of every device module, in the order of `module`.
static Expected<std::vector<Alternative>>
generateAll(ModuleOp module, GPUAttr gpu, bool withMetal) {
  std::vector<Alternative> all;
  for (Operation &op : *module.getBody())
    if (ProgramAttr program = getProgram(op))
      all.push_back({&op, program, getStem(op, all.size()),
                     getBinding(gpu, program.getWrites().size() - 1) + 1});

  if (isCUDA(gpu))
    preparePTX(*module.getContext());
  if (Error error = forEach(module.getContext(), all, [&](Alternative &one) {
        return generate(one, gpu, withMetal);
      }))
    return error;
  return all;
}

static Error writeBytes(StringRef path, StringRef bytes) {
  return writeFile(path, [&](raw_ostream &stream) {
    stream << bytes;
    return Error::success();
  });
}

//===----------------------------------------------------------------------===//
// Bundles
//===----------------------------------------------------------------------===//

static uint32_t getChecksum(StringRef bytes) {
  return llvm::crc32(llvm::arrayRefFromStringRef(bytes));
}

/// Writes the files of `alternative`, and fills in its entry.
static Error write(Alternative &alternative, GPUAttr gpu,
                   StagedFolder &folder) {
  ProgramAttr program = alternative.program;
  json::Array buffers;
  for (auto [i, writes] : llvm::enumerate(program.getWrites().asArrayRef()))
    buffers.push_back(
        json::Object{{"binding", getBinding(gpu, static_cast<int64_t>(i))},
                     {"writes", writes}});
  std::string file =
      ("kernels/" + alternative.stem + getFormat(gpu).extension).str();
  alternative.path = folder.addFile(file);
  if (Error error = writeBytes(alternative.path, alternative.code.bytes))
    return error;
  alternative.entry =
      json::Object{{"file", file},
                   {"crc32", getChecksum(alternative.code.bytes)},
                   {"threads", program.getThreads()},
                   {"scalars", program.getScalars()},
                   {"matrix", program.getMatrix()},
                   {"shared_bytes", alternative.code.sharedBytes},
                   {"buffers", std::move(buffers)}};
  if (alternative.metal.empty())
    return Error::success();

  file = "kernels/" + alternative.stem + ".metal";
  if (Error error = writeBytes(folder.addFile(file), alternative.metal))
    return error;
  alternative.entry["metal"] =
      json::Object{{"file", file},
                   {"function", kMetalEntryPoint},
                   {"constants_buffer", alternative.bindings}};
  return Error::success();
}

/// Puts a cubin beside each PTX file, if this machine can make them.
static Error writeCubins(MutableArrayRef<Alternative> all, GPUAttr gpu,
                         StagedFolder &folder) {
  std::string assembler = isCUDA(gpu) ? findAssembler() : "";
  if (assembler.empty())
    return Error::success();
  auto getFile = [](Alternative &one) {
    return "kernels/" + one.stem + ".cubin";
  };
  for (Alternative &one : all)
    one.cubinPath = folder.addFile(getFile(one));
  return forEach(gpu.getContext(), all, [&](Alternative &one) -> Error {
    Expected<std::string> cubin =
        assemblePTX(assembler, one.path, one.cubinPath, gpu);
    if (!cubin)
      return cubin.takeError();
    one.entry["cubin"] =
        json::Object{{"file", getFile(one)}, {"crc32", getChecksum(*cubin)}};
    return Error::success();
  });
}

/// What a device must offer to run the last alternative of every program.
static json::Object describeNeeds(ArrayRef<const Alternative *> fallbacks,
                                  GPUAttr gpu) {
  std::set<StringRef> features;
  int64_t threads = 0, sharedBytes = 0, buffers = 0, constantBytes = 0;
  for (const Alternative *one : fallbacks) {
    features.insert(one->code.features.begin(), one->code.features.end());
    threads = std::max(threads, one->program.getThreads());
    sharedBytes = std::max(sharedBytes, one->code.sharedBytes);
    buffers = std::max(buffers, one->bindings);
    constantBytes =
        std::max(constantBytes, getConstantBytes(gpu, one->program));
  }
  return json::Object{{"features", json::Array(features)},
                      {"threads", threads},
                      {"shared_bytes", sharedBytes},
                      {"buffers", buffers},
                      {"buffer_bytes", gpu.getMaxBufferBytes()},
                      {"constant_bytes", constantBytes}};
}

Expected<json::Object> llm::writePrograms(ModuleOp module, TargetAttr target,
                                          StagedFolder &folder) {
  GPUAttr gpu = target.getGpu();
  if (!gpu)
    return json::Object{{"kind", target.getDevice()}};
  std::vector<Alternative> all;
  if (Error error =
          generateAll(module, gpu, gpu.getApi() == "metal").moveInto(all))
    return error;
  for (Alternative &alternative : all)
    if (Error error = write(alternative, gpu, folder))
      return error;
  if (Error error = writeCubins(all, gpu, folder))
    return error;
  std::map<int64_t, SmallVector<const Alternative *>> byId;
  for (const Alternative &alternative : all)
    byId[alternative.program.getId()].push_back(&alternative);

  json::Array programs;
  SmallVector<const Alternative *> fallbacks;
  for (auto &[id, alternatives] : byId) {
    if (id != std::ssize(programs))
      return createStringError("programs must be numbered from 0 without gaps, "
                               "but '" +
                               alternatives.front()->stem + "' has the id " +
                               Twine(id));
    json::Array entries;
    for (const Alternative *alternative : alternatives)
      entries.push_back(json::Object(alternative->entry));
    programs.push_back(std::move(entries));
    fallbacks.push_back(alternatives.back());
  }
  json::Object device{{"kind", getFormat(gpu).kind},
                      {"name", target.getDevice()},
                      {"needs", describeNeeds(fallbacks, gpu)},
                      {"programs", std::move(programs)}};
  if (isCUDA(gpu))
    device["architecture"] = gpu.getArchitecture();
  return device;
}

//===----------------------------------------------------------------------===//
// Programs alone
//===----------------------------------------------------------------------===//

Error llm::emitPrograms(ModuleOp module, DeviceLanguage language,
                        StringRef folder) {
  TargetAttr target =
      LLMDialect::TargetAttrHelper(module.getContext()).getAttr(module);
  const Format &wanted = getFormat(language);
  if (!target || !target.getGpu() ||
      llvm::none_of(*module.getBody(), isProgram))
    return createStringError(
        "the input has no program for a GPU; run llm-opt --llm-lower-to-" +
        wanted.pipeline + " first");
  const Format &format = getFormat(target.getGpu());
  if (&format != &wanted)
    return createStringError(
        "the input is for the device '" + target.getDevice() + "', which " +
        (&wanted == &kSPIRV ? "runs only " + format.name
                            : "does not run " + wanted.name));
  bool isMetal = language == DeviceLanguage::Metal;
  if (isMetal && target.getGpu().getApi() != "metal")
    return createStringError("Metal source needs the device 'metal', but the "
                             "input is for '" +
                             target.getDevice() + "'");
  std::vector<Alternative> all;
  if (Error error = generateAll(module, target.getGpu(), isMetal).moveInto(all))
    return error;

  bool prints = folder == "-";
  if (prints && language == DeviceLanguage::SPIRV && all.size() > 1)
    return createStringError("the input has " + Twine(all.size()) +
                             " SPIR-V modules; name a folder with -o");
  if (!prints)
    if (std::error_code code = llvm::sys::fs::create_directories(folder))
      return makeFileError(folder, code.message());
  for (const Alternative &one : all) {
    std::string name =
        (one.stem + (isMetal ? ".metal" : StringRef(format.extension))).str();
    std::string bytes = isMetal ? one.metal : one.code.bytes;
    if (isMetal || (prints && &format != &kSPIRV))
      bytes.insert(0, "// " + name + "\n");
    if (Error error = writeBytes(prints ? "-" : joinPath(folder, name), bytes))
      return error;
  }
  return Error::success();
}
