//===- Checkpoint.cpp - The tensors in a model's folder -------------------===//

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

Expected<const TensorFile &> Checkpoint::openFile(const std::string &path) {
  if (auto found = files.find(path); found != files.end())
    return found->second;
  Expected<TensorFile> file = TensorFile::open(path);
  if (!file)
    return file.takeError();
  return files.emplace(path, std::move(*file)).first->second;
}

Error Checkpoint::readIndex(StringRef folder) {
  Expected<llvm::json::Object> index = readJsonFile(path);
  if (!index)
    return index.takeError();
  const llvm::json::Object *shards = index->getObject("weight_map");
  if (!shards)
    return makeFileError(path, "'weight_map' is missing");
  for (const auto *entry : llvm::json::sortedElements(*shards)) {
    StringRef name = entry->first;
    StringRef shard = entry->second.getAsString().value_or("");
    if (!staysInFolder(shard))
      return makeFileError(path,
                           "tensor '" + name + "' is in '" + shard +
                               "', which is not a file inside the folder");
    Expected<const TensorFile &> file = openFile(joinPath(folder, shard));
    if (!file)
      return file.takeError();
    if (file->getTensors().contains(name))
      owners[name] = &*file;
  }
  return Error::success();
}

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
  if (isPresent(checkpoint.path)) {
    Expected<const TensorFile &> file = checkpoint.openFile(checkpoint.path);
    if (!file)
      return file.takeError();
    for (StringRef name : file->getTensors().keys())
      checkpoint.owners[name] = &*file;
    return checkpoint;
  }

  checkpoint.path = joinPath(folder, kIndexFile);
  if (!isPresent(checkpoint.path))
    return makeFileError(folder, "there is no " + kSingleFile + " or " +
                                     kIndexFile +
                                     "; only llmc reads pytorch_model.bin");
  if (Error error = checkpoint.readIndex(folder))
    return error;
  return checkpoint;
}

Checkpoint Checkpoint::assume(StringRef folder, Type type) {
  Checkpoint checkpoint;
  checkpoint.path = joinPath(folder, kSingleFile);
  checkpoint.assumedType = type;
  return checkpoint;
}

const TensorFile::Tensor *Checkpoint::lookup(StringRef name) const {
  const TensorFile *owner = owners.lookup(name);
  return owner ? &owner->getTensors().at(name) : nullptr;
}

Error Checkpoint::makeError(StringRef name, const Twine &problem) const {
  const TensorFile *owner = owners.lookup(name);
  return makeFileError(owner ? owner->getPath() : StringRef(path),
                       "tensor '" + name + "' " + problem);
}

Expected<Checkpoint::Weight> Checkpoint::get(MLIRContext *context,
                                             StringRef name,
                                             ArrayRef<int64_t> shape,
                                             ArrayRef<StringRef> dtypes) const {
  if (assumedType) {
    Type element = dtypes.empty()
                       ? assumedType
                       : TensorFile::getElementType(context, dtypes.front());
    return Weight{path, RankedTensorType::get(shape, element)};
  }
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
  return Weight{owners.at(name)->getPath(),
                RankedTensorType::get(
                    shape, TensorFile::getElementType(context, tensor->dtype))};
}

Expected<bool> Checkpoint::areEqual(StringRef first, StringRef second) const {
  const TensorFile::Tensor &a = *lookup(first), &b = *lookup(second);
  if (a.dtype != b.dtype || a.shape != b.shape || a.size != b.size)
    return false;
  std::vector<char> bytesA, bytesB;
  for (uint64_t done = 0; done < a.size; done += bytesA.size()) {
    bytesA.resize(std::min<uint64_t>(a.size - done, 1 << 20));
    bytesB.resize(bytesA.size());
    if (Error error = a.file->read(a.offset + done, bytesA))
      return error;
    if (Error error = b.file->read(b.offset + done, bytesB))
      return error;
    if (bytesA != bytesB)
      return false;
  }
  return true;
}
