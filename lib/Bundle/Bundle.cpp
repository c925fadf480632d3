//===- Bundle.cpp - From lowered IR to a bundle ---------------------------===//

#include "LLMDialect/Bundle/Bundle.h"

#include "CodeTable.h"
#include "Codegen.h"
#include "GGUFTokenizer.h"
#include "Link.h"
#include "Manifest.h"
#include "Programs.h"
#include "StagedFolder.h"
#include "WeightsFile.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;

static Error copyTokenizer(StringRef checkpoint, Location loc,
                           StagedFolder &folder) {
  if (llvm::sys::fs::is_regular_file(checkpoint))
    return writeGGUFTokenizer(checkpoint, loc, folder);
  static constexpr StringLiteral kNames[] = {
      "tokenizer.json",     "tokenizer_config.json",
      "tokenizer.model",    "special_tokens_map.json",
      "added_tokens.json",  "vocab.json",
      "merges.txt",         "chat_template.jinja",
      "chat_template.json", "generation_config.json"};
  for (StringRef name : kNames) {
    std::string path = joinPath(checkpoint, name);
    if (checkpoint.empty() || !llvm::sys::fs::is_regular_file(path))
      continue;
    if (std::error_code code =
            llvm::sys::fs::copy_file(path, folder.addFile(name)))
      return makeFileError(path, "cannot copy it: " + code.message());
  }
  return Error::success();
}

Error llm::emitBundle(ModuleOp module, StringRef path,
                      const BundleOptions &options) {
  Expected<TargetAttr> target = getLoweredTarget(module);
  if (!target)
    return target.takeError();
  llvm::Triple triple(target->getHost().getTriple());
  Expected<StringRef> library = getLibraryName(triple);
  if (!library)
    return library.takeError();
  Expected<llvm::json::Object> manifest =
      buildManifest(module, *target, options.withWeights);
  if (!manifest)
    return manifest.takeError();

  StagedFolder folder;
  if (Error error = folder.create(path))
    return error;
  if (Error error = writePrograms(module, *target, folder)
                        .moveInto((*manifest)["device"]))
    return error;

  auto writeWeights = [&]() -> Error {
    if (!options.withWeights)
      return Error::success();
    WeightsFile weights;
    if (Error error = weights.prepare(getStoredWeights(module)))
      return error;
    return weights.write(folder.addFile(kWeightsFile), options);
  };
  Expected<BundleCode> code =
      compileBundleCode(module, target->getHost(), writeWeights);
  if (!code)
    return code.takeError();
  std::string object = folder.addFile(kObjectFile);
  if (Error error = joinObjects(code->objects, object))
    return error;
  if (Error error = linkLibrary(triple, object, folder.addFile(*library)))
    return error;
  if (Error error =
          writeFile(folder.addFile(kHeaderFile), [&](raw_ostream &stream) {
            printCodeHeader(code->symbol, stream);
            return Error::success();
          }))
    return error;
  if (ModelAttr model = findModel(module))
    if (Error error =
            copyTokenizer(model.getCheckpoint(), module.getLoc(), folder))
      return error;

  std::string manifestPath = folder.addFile(kManifestFile);
  (*manifest)["code"] = code->symbol;
  (*manifest)["library"] = *library;
  (*manifest)["files"] = llvm::json::Array(folder.getFiles());
  if (Error error = writeFile(manifestPath, [&](raw_ostream &stream) {
        stream << llvm::formatv("{0:1}\n",
                                llvm::json::Value(std::move(*manifest)));
        return Error::success();
      }))
    return error;
  return folder.commit();
}
