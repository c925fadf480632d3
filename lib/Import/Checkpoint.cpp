//===- Checkpoint.cpp - The tensors of a model ----------------------------===//

#include "Checkpoint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::llm;
using llvm::Error;
using llvm::Expected;

static constexpr StringLiteral kSingleFile = "model.safetensors",
                               kIndexFile = "model.safetensors.index.json";

/// The index of MLC-LLM's shards, which has had two names.
static std::string findShardIndex(StringRef folder) {
  std::string current = joinPath(folder, "tensor-cache.json");
  std::string older = joinPath(folder, "ndarray-cache.json");
  return !isPresent(current) && isPresent(older) ? older : current;
}

bool Checkpoint::isMLC(StringRef folder) {
  return isPresent(joinPath(folder, kMLCConfig)) &&
         (isPresent(findShardIndex(folder)) ||
          !isPresent(joinPath(folder, kConfig)));
}

Expected<Checkpoint> Checkpoint::open(StringRef folder) {
  Checkpoint checkpoint;
  checkpoint.path = joinPath(folder, kSingleFile);
  if (isMLC(folder)) {
    checkpoint.configName = kMLCConfig;
    checkpoint.path = findShardIndex(folder);
    if (!isPresent(checkpoint.path))
      return makeFileError(
          folder, "there is no tensor-cache.json or ndarray-cache.json");
  }
  if (!isPresent(checkpoint.path))
    checkpoint.path = joinPath(folder, kIndexFile);
  if (!isPresent(checkpoint.path))
    return makeFileError(
        folder, "there is no " + kSingleFile + " or " + kIndexFile +
                    "; for pytorch_model.bin use llmc or the Python API");
  if (Error error = TensorFile::open(checkpoint.path).moveInto(checkpoint.file))
    return error;
  return checkpoint;
}

Checkpoint Checkpoint::ofGGUF(TensorFile file, Rename rename) {
  Checkpoint checkpoint;
  checkpoint.path = file.getPath();
  checkpoint.configName = "its metadata";
  checkpoint.file = std::move(file);
  checkpoint.rename = std::move(rename);
  return checkpoint;
}

Checkpoint Checkpoint::assume(StringRef folder, StringRef dtype) {
  Checkpoint checkpoint;
  checkpoint.path = joinPath(folder, kSingleFile);
  checkpoint.assumedDtype = dtype;
  return checkpoint;
}

const TensorFile::Tensor *Checkpoint::lookup(StringRef name) const {
  auto found = file.getTensors().find(getStoredName(name));
  return found == file.getTensors().end() ? nullptr : &found->second;
}

Error Checkpoint::makeError(StringRef name, const Twine &problem) const {
  return makeFileError(getOwner(lookup(name)),
                       "tensor '" + getStoredName(name) + "' " + problem);
}

Error Checkpoint::checkAllUsed() const {
  SmallVector<StringRef> unused;
  for (StringRef name : file.getTensors().keys())
    if (!used.contains(name))
      unused.push_back(name);
  if (!rename || unused.empty())
    return Error::success();
  return makeFileError(path, "tensor '" + *llvm::min_element(unused) +
                                 "' has no place in this architecture");
}

Expected<Checkpoint::Weight> Checkpoint::get(StringRef name,
                                             ArrayRef<int64_t> shape,
                                             ArrayRef<StringRef> dtypes) const {
  if (isAssumed())
    return Weight{path, name.str(),
                  (dtypes.empty() ? assumedDtype : dtypes.front()).str()};
  const TensorFile::Tensor *tensor = lookup(name);
  if (!tensor)
    return makeError(name, "is missing");

  static constexpr StringRef kFloats[] = {"F32", "F16", "BF16"};
  if (dtypes.empty())
    dtypes = kFloats;
  if (!llvm::is_contained(dtypes, tensor->dtype))
    return makeError(name, "is " + tensor->dtype + "; expected " +
                               llvm::join(dtypes.drop_back(), ", ") +
                               (dtypes.size() > 1 ? " or " : "") +
                               dtypes.back());
  if (ArrayRef(tensor->shape) != shape)
    return makeError(name,
                     llvm::formatv("has shape {0}, but {1} implies {2}",
                                   llvm::interleaved_array(tensor->shape),
                                   configName, llvm::interleaved_array(shape)));
  used.insert(getStoredName(name));
  return Weight{getOwner(tensor), getStoredName(name), tensor->dtype};
}

Expected<bool> Checkpoint::areEqual(StringRef first, StringRef second) const {
  const TensorFile::Tensor &a = *lookup(first), &b = *lookup(second);
  if (a.dtype != b.dtype || a.shape != b.shape || a.size != b.size)
    return false;
  std::vector<char> bytesA, bytesB;
  for (uint64_t done = 0; done < a.size; done += bytesA.size()) {
    bytesA.resize(std::min<uint64_t>(a.size - done, 1 << 20));
    bytesB.resize(bytesA.size());
    if (Error error = a.read(done, bytesA))
      return error;
    if (Error error = b.read(done, bytesB))
      return error;
    if (bytesA != bytesB)
      return false;
  }
  return true;
}
