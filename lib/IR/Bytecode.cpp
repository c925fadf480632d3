//===- Bytecode.cpp - The versioned bytecode of the dialect ---------------===//

#include "Detail.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;

/// Raise this when older releases would misread what is written, as when an op
/// gains an attribute, and keep reading what test/python/frozen holds. Release
/// 0.1 wrote no version, and left attributes and types to MLIR's text.
static constexpr uint64_t kVersion = 1;

namespace {
/// How an attribute is written. MLIR could write text itself, but would then
/// check no version in a module without ops of this dialect. Text cannot refer
/// to a `dense_resource`, so what may hold one is written field by field.
enum Encoding : uint8_t { Text, StoredWeight, Parts };

struct LLMBytecodeInterface : BytecodeDialectInterface {
  explicit LLMBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version <= kVersion)
      return std::make_unique<DialectVersion>();
    reader.emitError("the bytecode has version ")
        << version
        << " of the llm dialect, and this release reads up to version "
        << kVersion << "; update llm-dialect";
    return nullptr;
  }

  LogicalResult writeType(Type type,
                          DialectBytecodeWriter &writer) const override {
    writeText(type, writer);
    return success();
  }

  Type readType(DialectBytecodeReader &reader) const override {
    StringRef text;
    return failed(reader.readString(text)) ? Type()
                                           : parseType(text, getContext());
  }

  LogicalResult writeAttribute(Attribute attr,
                               DialectBytecodeWriter &writer) const override {
    if (auto weight = dyn_cast<StoredWeightAttr>(attr)) {
      writer.writeVarInt(StoredWeight);
      writer.writeAttribute(weight.getName());
      writer.writeType(weight.getType());
      writer.writeAttribute(weight.getSource());
    } else if (auto parts = dyn_cast<PartsAttr>(attr)) {
      writer.writeVarInt(Parts);
      writer.writeAttribute(parts.getCodes());
      writer.writeAttribute(parts.getScales());
      writer.writeAttribute(parts.getBlock());
      writer.writeOptionalAttribute(parts.getExtras());
    } else {
      writer.writeVarInt(Text);
      writeText(attr, writer);
    }
    return success();
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const override {
    uint64_t encoding = 0;
    if (failed(reader.readVarInt(encoding)))
      return {};
    if (encoding == StoredWeight)
      return readStoredWeight(reader);
    if (encoding == Parts)
      return readParts(reader);
    if (encoding != Text) {
      reader.emitError("unknown encoding of an llm attribute: ") << encoding;
      return {};
    }
    StringRef text;
    return failed(reader.readString(text)) ? Attribute()
                                           : parseAttribute(text, getContext());
  }

private:
  /// The writer keeps only references to strings, so the context owns this one.
  template <typename T>
  void writeText(T value, DialectBytecodeWriter &writer) const {
    writer.writeOwnedString(
        StringAttr::get(getContext(), llvm::formatv("{0}", value)));
  }

  Attribute readStoredWeight(DialectBytecodeReader &reader) const {
    StringAttr name;
    Type type;
    Attribute source;
    if (failed(reader.readAttribute(name)) || failed(reader.readType(type)) ||
        failed(reader.readAttribute(source)))
      return {};
    return StoredWeightAttr::getChecked([&] { return reader.emitError(); },
                                        getContext(), name, type, source);
  }

  Attribute readParts(DialectBytecodeReader &reader) const {
    Attribute codes, scales;
    DenseI64ArrayAttr block;
    ArrayAttr extras;
    if (failed(reader.readAttribute(codes)) ||
        failed(reader.readAttribute(scales)) ||
        failed(reader.readAttribute(block)) ||
        failed(reader.readOptionalAttribute(extras)))
      return {};
    return PartsAttr::get(getContext(), codes, scales, block, extras);
  }
};
} // namespace

void llm::detail::addBytecodeInterface(LLMDialect &dialect) {
  dialect.addInterfaces<LLMBytecodeInterface>();
}
