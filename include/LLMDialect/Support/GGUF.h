//===- GGUF.h - The header of a GGUF file -----------------------*- C++ -*-===//

#ifndef LLMDIALECT_SUPPORT_GGUF_H
#define LLMDIALECT_SUPPORT_GGUF_H

#include "LLMDialect/Support/Files.h"

namespace mlir::llm {

/// How a tensor's elements are stored: as floats, or in blocks of codes.
struct GGUFType {
  /// Small integers in planes. Each `stride` bytes hold that many of them in
  /// their lowest `bits` bits, as many again in the next bits, and so on.
  struct Planes {
    int start = 0, stride = 0, bits = 0;
  };
  /// Integers whose low bits and high bits, if any, are stored apart. What is
  /// stored differs from a code or a factor by the bits of `flip`.
  struct Integers {
    Planes low = {}, high = {};
    uint8_t flip = 0;
  };
  enum class Part : uint8_t { Codes, Scales, Offsets, Factors };

  /// The type with this number or name, or null if it is not supported.
  static const GGUFType *lookup(uint32_t number);
  static const GGUFType *lookup(StringRef name);
  static ArrayRef<GGUFType> getAll();

  /// The bytes that a block has of `part`, as `llm.assemble` takes it, or 0.
  int64_t getPartBytes(Part part) const;
  /// Writes `part` of each of the `blocks`.
  void unpack(Part part, ArrayRef<uint8_t> blocks, uint8_t *to) const;

  uint32_t number;
  StringLiteral name;
  int blockSize, blockBytes;
  /// The `#llm.scheme`, or empty for floats.
  StringLiteral scheme = "";
  Integers codes = {};
  /// Where the f16s are. Without factors, an offset is stored as a minimum.
  int scaleStart = 0, offsetStart = 0;
  int numFactors = 0;
  Integers factors = {};
};

/// The checked header of a GGUF file of version 2 or 3.
struct GGUFHeader {
  static constexpr StringLiteral kMagic = "GGUF";
  static constexpr uint64_t kMaxBytes = 64 << 20, kMaxKeys = 1 << 16,
                            kMaxTensors = 1 << 16, kMaxRank = 4,
                            kMaxSize = 1 << 30, kMaxNameBytes = 1024;
  /// In all arrays together. Arrays do not nest.
  static constexpr uint64_t kMaxItems = 1 << 22;

  struct Tensor {
    std::string name;
    const GGUFType *type = nullptr;
    /// Outermost axis first.
    SmallVector<int64_t, 4> shape;
    /// In the file.
    uint64_t offset = 0, size = 0;
  };

  /// `bytes` is the whole file, of which only the header is touched, and
  /// `path` names it in errors. Every tensor lies inside `bytes`.
  static llvm::Expected<GGUFHeader> parse(StringRef path, StringRef bytes);
  static llvm::Expected<GGUFHeader> read(const InputFile &file);

  /// By the file's own keys, such as `llama.block_count`.
  llvm::json::Object metadata;
  std::vector<Tensor> tensors;
};

/// Whether `path` ends in `.gguf`, or is a file that starts as such files do.
bool isGGUF(StringRef path);

} // namespace mlir::llm

#endif // LLMDIALECT_SUPPORT_GGUF_H
