//===- WeightsFile.cpp - A bundle's weights.safetensors -------------------===//

#include "WeightsFile.h"

#include "LLMDialect/Numerics/PanelLayout.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/ThreadPool.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
namespace json = llvm::json;

/// Writes that cover whole huge pages let the page cache keep the file in such
/// pages, which the runtime then maps.
static constexpr uint64_t kChunkBytes = 4 << 20;
static constexpr uint64_t kDataAlignment = 4096, kWeightAlignment = 64;

SmallVector<StoredWeightAttr> llm::getStoredWeights(ModuleOp module) {
  ArrayAttr list =
      LLMDialect::WeightsAttrHelper(module.getContext()).getAttr(module);
  if (!list)
    return {};
  return llvm::to_vector(list.getAsRange<StoredWeightAttr>());
}

static uint64_t getUnpaddedBytes(StoredWeightAttr weight) {
  if (auto quantized = dyn_cast<QuantizedType>(weight.getType()))
    return PanelLayout(quantized).getBytes();
  auto type = cast<ShapedType>(weight.getType());
  return type.getNumElements() * getElementBytes(type.getElementType());
}

uint64_t llm::getStoredBytes(StoredWeightAttr weight) {
  return llvm::alignTo(getUnpaddedBytes(weight), kWeightAlignment);
}

Error WeightsFile::prepare(ArrayRef<StoredWeightAttr> weights) {
  json::Object tensors;
  for (StoredWeightAttr weight : weights) {
    Entry &entry = entries.emplace_back(weight, dataBytes);
    if (Error error = entry.producer.open(files, quantizer))
      return error;

    uint64_t bytes = getStoredBytes(weight);
    json::Object tensor{
        {"dtype", "U8"},
        {"shape", json::Array{bytes}},
        {"data_offsets", json::Array{dataBytes, dataBytes + bytes}}};
    if (!tensors.try_emplace(weight.getName().getValue(), std::move(tensor))
             .second)
      return llvm::createStringError("two weights are called '" +
                                     weight.getName().getValue() + "'");
    dataBytes += bytes;
  }

  header.resize(sizeof(uint64_t));
  llvm::raw_string_ostream(header) << json::Value(std::move(tensors));
  header.resize(llvm::alignTo(header.size(), kDataAlignment), ' ');
  llvm::support::endian::write64le(header.data(),
                                   header.size() - sizeof(uint64_t));
  return quantizer.compile();
}

Error WeightsFile::produce(uint64_t begin, MutableArrayRef<char> chunk) const {
  copyOverlap(0, ArrayRef(header.data(), header.size()), begin, chunk);
  for (const Entry &entry : entries) {
    uint64_t start = header.size() + entry.offset;
    uint64_t low = std::max(start, begin);
    uint64_t high =
        std::min(start + getUnpaddedBytes(entry.producer.getWeight()),
                 begin + chunk.size());
    if (low >= high)
      continue;
    if (Error error = entry.producer.produce(
            low - start, chunk.slice(low - begin, high - low), quantizer))
      return error;
  }
  return Error::success();
}

static Error writeAt(int file, StringRef path, uint64_t offset,
                     ArrayRef<char> bytes) {
  while (!bytes.empty()) {
    ssize_t count = llvm::sys::RetryAfterSignal(
        -1, ::pwrite, file, bytes.data(), bytes.size(), offset);
    if (count < 0)
      return makeFileError(path, llvm::errnoAsErrorCode().message());
    offset += count;
    bytes = bytes.drop_front(count);
  }
  return Error::success();
}

Error WeightsFile::write(StringRef path, const BundleOptions &options) const {
  int file = -1;
  if (std::error_code code = llvm::sys::fs::openFileForWrite(path, file))
    return makeFileError(path, code.message());

  uint64_t total = header.size() + dataBytes, done = 0;
  std::mutex mutex;
  std::atomic<bool> stopped = false;
  Error result = Error::success();
  llvm::DefaultThreadPool pool;
  for (uint64_t begin = 0; begin < total; begin += kChunkBytes)
    pool.async([&, begin] {
      if (stopped)
        return;
      std::vector<char> chunk(std::min(kChunkBytes, total - begin));
      Error error = produce(begin, chunk);
      if (!error)
        error = writeAt(file, path, begin, chunk);

      std::scoped_lock lock(mutex);
      done += chunk.size();
      if (result)
        return consumeError(std::move(error));
      stopped = static_cast<bool>(error);
      result = std::move(error);
      if (!stopped && options.progress)
        options.progress(done, total);
    });
  pool.wait();

  std::error_code code = llvm::sys::fs::closeFile(file);
  if (!result && code)
    return makeFileError(path, code.message());
  return result;
}
