//===- Tuning.cpp - Tile sizes that were measured -------------------------===//
//
// docs/llmc.md describes the file, which `llmc tune` writes.
//
//===----------------------------------------------------------------------===//

#include "Tuning.h"

#include "LLMDialect/Support/Files.h"
#include "Schedules.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Expected;
namespace json = llvm::json;

static constexpr int64_t kFormatVersion = 1;
static constexpr StringLiteral kTiles =
    LLMDialect::TilesAttrHelper::getNameStr();

/// The fields of an entry for `op` but its tiles, or none if it cannot have
/// one.
static json::Object describe(Operation *op, MachineAttr cpu) {
  if (auto matmul = dyn_cast<QuantizedMatmulOp>(op))
    return json::Object{
        {"cpu", cpu.getCpu()},
        {"op", "matmul"},
        {"weight", llvm::to_string(Type(matmul.getWeight().getType()))},
        {"activations", stringifyEnum(matmul.getActivations())}};
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && attention.getCache())
    return json::Object{
        {"cpu", cpu.getCpu()},
        {"op", "attention"},
        {"heads", attention.getQuery().getType().getDimSize(1)},
        {"cache", llvm::to_string(Type(attention.getCache().getType()))}};
  return {};
}

/// JSON is printed with sorted keys.
static std::string toText(json::Object fields) {
  return llvm::formatv("{0}", json::Value(std::move(fields)));
}

namespace {
struct Entry {
  std::string key;
  std::vector<int64_t> tiles;
};

bool fromJSON(const json::Value &value, Entry &entry, json::Path path) {
  json::ObjectMapper mapper(value, path);
  std::string op, text;
  int64_t heads = 0;
  if (!mapper || !mapper.map("cpu", text) || !mapper.map("op", op) ||
      !mapper.map("tiles", entry.tiles))
    return false;
  if (op != "matmul" && op != "attention") {
    path.field("op").report("expected matmul or attention");
    return false;
  }
  if (op == "matmul"
          ? !mapper.map("weight", text) || !mapper.map("activations", text)
          : !mapper.map("heads", heads) || !mapper.map("cache", text))
    return false;
  json::Object fields = *value.getAsObject();
  fields.erase("tiles");
  if (fields.size() != 4) {
    path.report("unknown field");
    return false;
  }
  entry.key = toText(std::move(fields));
  return true;
}
} // namespace

static Expected<std::vector<Entry>> readEntries(StringRef path) {
  Expected<json::Object> file = readJsonFile(path);
  if (!file)
    return file.takeError();
  std::optional<int64_t> version = file->getInteger("format_version");
  if (!version)
    return makeFileError(path, "there is no 'format_version'");
  if (*version != kFormatVersion)
    return makeFileError(path, "it has format version " + Twine(*version) +
                                   ", and this release reads version " +
                                   Twine(kFormatVersion));
  std::vector<Entry> entries;
  json::Path::Root root("entries");
  if (!fromJSON((*file)["entries"], entries, root))
    return makeFileError(path, toString(root.getError()));
  return entries;
}

static LogicalResult verifyTiles(Operation *op) {
  if (auto matmul = dyn_cast<QuantizedMatmulOp>(op))
    return MatmulTiles::get(matmul);
  return AttentionTiles::get(cast<AttentionOp>(op));
}

LogicalResult llm::applyTuning(ModuleOp module, MachineAttr cpu, StringRef path,
                               function_ref<bool(Operation *)> isOpen) {
  constexpr StringLiteral kAdvice = "; correct or delete this tuning file";
  Expected<std::vector<Entry>> entries = readEntries(path);
  if (!entries)
    return emitError(UnknownLoc::get(module.getContext()))
           << toString(entries.takeError())
           << (isPresent(path) ? StringRef(kAdvice) : "");
  llvm::StringMap<ArrayRef<int64_t>> tuned;
  for (const Entry &entry : *entries)
    tuned[entry.key] = entry.tiles;

  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (!isa<QuantizedMatmulOp, AttentionOp>(op) || op->hasAttr(kTiles) ||
        !isOpen(op))
      return WalkResult::advance();
    auto found = tuned.find(toText(describe(op, cpu)));
    if (found == tuned.end())
      return WalkResult::advance();
    op->setAttr(kTiles,
                DenseI64ArrayAttr::get(op->getContext(), found->second));
    if (succeeded(verifyTiles(op)))
      return WalkResult::advance();
    return emitError(op->getLoc(), "these tile sizes are from '")
           << path << "'" << kAdvice;
  });
  return failure(result.wasInterrupted());
}

void llm::reportTiles(ModuleOp module, MachineAttr cpu) {
  llvm::StringSet<> reported;
  DenseSet<Operation *> kernels;
  module.walk([&](Operation *op) {
    json::Object entry = describe(op, cpu);
    // A kernel's matmuls all take the tiles of the first.
    Operation *parent = op->getParentOp();
    if (entry.empty() ||
        (parent->hasAttr(LLMDialect::KernelAttrHelper::getNameStr()) &&
         !kernels.insert(parent).second))
      return;
    entry["tiles"] =
        json::Array(op->getAttrOfType<DenseI64ArrayAttr>(kTiles).asArrayRef());
    if (std::string text = toText(std::move(entry));
        reported.insert(text).second)
      emitRemark(op->getLoc(), text);
  });
}
