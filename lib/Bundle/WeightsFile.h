//===- WeightsFile.h - A bundle's weights.safetensors -----------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_BUNDLE_WEIGHTSFILE_H
#define LLMDIALECT_LIB_BUNDLE_WEIGHTSFILE_H

#include "LLMDialect/Bundle/Bundle.h"
#include "WeightProducer.h"

#include <deque>

namespace mlir::llm {

/// The weights that a bundle of `module` holds.
SmallVector<StoredWeightAttr> getStoredWeights(ModuleOp module);

/// The size of `weight` in the file, with its padding.
uint64_t getStoredBytes(StoredWeightAttr weight);

/// Computes the file in chunks on all cores, so that a thread holds only one
/// chunk and a block of source rows however large the model is.
class WeightsFile {
public:
  /// Checks the sources, lays the file out and compiles the quantizer.
  llvm::Error prepare(ArrayRef<StoredWeightAttr> weights);
  llvm::Error write(StringRef path, const BundleOptions &options) const;

private:
  struct Entry {
    Entry(StoredWeightAttr weight, uint64_t offset)
        : producer(weight), offset(offset) {}

    WeightProducer producer;
    /// Counts from the end of the header.
    uint64_t offset;
  };

  llvm::Error produce(uint64_t begin, MutableArrayRef<char> chunk) const;

  WeightSource::OpenFiles files;
  Quantizer quantizer;
  std::deque<Entry> entries;
  std::string header;
  uint64_t dataBytes = 0;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_BUNDLE_WEIGHTSFILE_H
