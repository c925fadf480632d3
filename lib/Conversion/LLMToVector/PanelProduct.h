//===- PanelProduct.h - The innermost tiles of a matmul ---------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELPRODUCT_H
#define LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELPRODUCT_H

#include "../Schedule/KernelBuilder.h"
#include "LLMDialect/Numerics/PanelLayout.h"

#include <memory>

namespace mlir::llm {

constexpr int64_t kCacheLine = 64, kPrefetchDistance = 3584;

/// How activations are multiplied by one panel of weights. The matmul schedule
/// has the loops; this has the arithmetic and the formats that suit it.
///
/// Activations are packed in tiles of some tokens. Many tokens share the cost
/// of unpacking a run of weight blocks, whereas a few take the weights as they
/// are stored. Every pointer is to bytes, but for the f32 sums.
class PanelProduct {
public:
  explicit PanelProduct(QuantizedType type) : layout(type) {}
  virtual ~PanelProduct() = default;

  /// The bytes that one token takes in a tile, for each group.
  virtual int64_t getActivationBytes() const = 0;
  /// The same for all groups, with any padding.
  virtual int64_t getTokenBytes() const {
    return layout.type.getGroupsPerRow() * getActivationBytes();
  }
  /// Packs `input` as token `token` of a tile of `tokens`.
  virtual void packRow(KernelBuilder &b, Pointer input, Pointer tile,
                       Expr token, Expr tokens) const = 0;

  virtual int64_t getUnpackedBlockBytes() const = 0;
  virtual void unpackBlock(KernelBuilder &b, Pointer block,
                           Pointer to) const = 0;

  /// Adds to `sums` the product of a tile's `groups`, from `firstGroup` on,
  /// with as many unpacked blocks. `sums` has one pointer for each of the first
  /// tokens of the tile's `tileTokens`.
  virtual void multiplyTile(KernelBuilder &b, Pointer unpacked, Pointer tile,
                            int64_t tileTokens, Expr firstGroup, Expr groups,
                            ArrayRef<Pointer> sums) const = 0;
  /// Stores the product of a tile of one token with a whole panel.
  virtual void multiplyRow(KernelBuilder &b, Pointer panel, Pointer tile,
                           Pointer sums) const = 0;

  /// The same for the first tokens of a tile, at most `getStreamedTokens`.
  virtual void multiplyRows(KernelBuilder &b, Pointer panel, Pointer tile,
                            int64_t /*tileTokens*/,
                            ArrayRef<Pointer> sums) const {
    multiplyRow(b, panel, tile, sums.front());
  }
  virtual int64_t getStreamedTokens() const { return 1; }

  /// Asks for the weights that follow `bytes` at `block` in the stream. The
  /// hardware's prefetcher alone leaves a fifth of the bandwidth unused. Ask
  /// for every line, and in order: anything else misleads it and costs a tenth.
  static void prefetchAhead(Pointer block, int64_t bytes) {

    for (int64_t offset = 0; offset < bytes; offset += kCacheLine)
      (block + (kPrefetchDistance + offset)).prefetch();
  }

  PanelLayout layout;
};

std::unique_ptr<PanelProduct> createFloatProduct(QuantizedType type,
                                                 MachineAttr cpu);
std::unique_ptr<PanelProduct> createInt8Product(QuantizedType type,
                                                MachineAttr cpu);

/// The most tokens whose int8 products fit in Arm's registers.
constexpr int64_t kNeonTileTokens = 6;
/// The int8 product for Arm. Every `cpu` packs activations alike.
std::unique_ptr<PanelProduct>
createNeonProduct(QuantizedType type, MachineAttr cpu, int64_t tileTokens);

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_CONVERSION_LLMTOVECTOR_PANELPRODUCT_H
