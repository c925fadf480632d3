//===- WeightProducer.h - The bytes of one stored weight --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_WEIGHTPRODUCER_H
#define LLMDIALECT_LIB_BUNDLE_WEIGHTPRODUCER_H

#include "Quantizer.h"
#include "WeightSource.h"

#include <mutex>

namespace mlir::llm {

/// Of two ranges of a file, copies what they share.
void copyOverlap(uint64_t fromBegin, ArrayRef<char> from, uint64_t toBegin,
                 MutableArrayRef<char> to);

/// Makes any range of the bytes of a `#llm.stored_weight`, on any thread, from
/// a block of source rows at a time.
class WeightProducer {
public:
  explicit WeightProducer(StoredWeightAttr weight)
      : weight(weight), type(dyn_cast<QuantizedType>(weight.getType())),
        parts(dyn_cast<PartsAttr>(weight.getSource())) {}

  StoredWeightAttr getWeight() const { return weight; }
  /// Checks the sources, and requests the code that they need.
  llvm::Error open(WeightSource::OpenFiles &files, Quantizer &quantizer);
  /// Writes the bytes of the weight from `begin` on into `bytes`.
  llvm::Error produce(uint64_t begin, MutableArrayRef<char> bytes,
                      const Quantizer &quantizer) const;

private:
  llvm::Error openParts(WeightSource::OpenFiles &files);
  llvm::Error openWhole(WeightSource::OpenFiles &files);
  /// Writes what one of `sides` holds for each of `count` rows.
  llvm::Error readSide(const WeightSource &side, int64_t first, int64_t count,
                       char *destination) const;
  llvm::Error checkCodes(ArrayRef<char> bytes) const;
  /// The first call reads the whole source.
  llvm::Expected<float> getPeak() const;

  StoredWeightAttr weight;
  /// Each is null if the weight is of another kind.
  QuantizedType type;
  PartsAttr parts;
  /// With `parts`, `source` is the codes and `sides` are the others.
  WeightSource source;
  SmallVector<WeightSource, 0> sides;
  /// The gains of an `llm.balance`, if the weight has one.
  mutable std::vector<char> balance;
  Quantizer::Recipe recipe;
  mutable std::mutex peakMutex;
  mutable std::optional<float> peak;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_WEIGHTPRODUCER_H
