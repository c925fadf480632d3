//===- Checkpoint.cpp - The tensors in a model's folder -------------------===//

#include "Checkpoint.h"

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

Expected<Checkpoint> Checkpoint::open(StringRef folder) {
  Checkpoint checkpoint;
  checkpoint.path = joinPath(folder, kSingleFile);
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
                                     "; weights in other formats, such as "
                                     "pytorch_model.bin, are not read");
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

Expected<Checkpoint::Weight> Checkpoint::get(MLIRContext *context,
                                             StringRef name,
                                             ArrayRef<int64_t> shape) const {
  if (assumedType)
    return Weight{path, RankedTensorType::get(shape, assumedType)};
  const TensorFile *owner = owners.lookup(name);
  if (!owner)
    return makeFileError(path, "tensor '" + name + "' is missing");

  StringRef file = owner->getPath();
  const TensorFile::Tensor &tensor = owner->getTensors().at(name);
  Type element = tensor.getElementType(context);
  if (!isa_and_present<Float32Type, Float16Type, BFloat16Type>(element))
    return makeFileError(file, "tensor '" + name + "' is " + tensor.dtype +
                                   "; expected F32, F16 or BF16");
  if (ArrayRef(tensor.shape) != shape)
    return makeFileError(
        file,
        llvm::formatv("tensor '{0}' has shape {1}, but config.json implies {2}",
                      name, llvm::interleaved_array(tensor.shape),
                      llvm::interleaved_array(shape)));
  return Weight{file, RankedTensorType::get(shape, element)};
}

Expected<bool> Checkpoint::areEqual(StringRef first, StringRef second) const {
  const TensorFile::Tensor &a = owners.at(first)->getTensors().at(first),
                           &b = owners.at(second)->getTensors().at(second);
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
