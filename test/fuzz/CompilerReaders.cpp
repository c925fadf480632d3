//===- CompilerReaders.cpp - Fuzzes the readers of checkpoints ------------===//

#include "Readers.h"

#include "LLMDialect/Support/GGUF.h"
#include "LLMDialect/Support/TensorFile.h"

using mlir::llm::TensorFile;

static void readWhole(const TensorFile::Tensor &tensor) {
  fuzz::require(tensor.size <= 16 * tensor.file->getSize(),
                "a tensor is in proportion to its file");
  std::vector<char> bytes(tensor.size);
  // The halves of a packed tensor may end inside a row.
  llvm::MutableArrayRef<char> all(bytes);
  size_t half = bytes.size() / 2;
  fuzz::require(!errorToBool(tensor.read(0, all.take_front(half))) &&
                    !errorToBool(tensor.read(half, all.drop_front(half))),
                "an accepted tensor can be read");
}

fuzz::Refusal fuzz::readTensorFile(const std::string &path, std::string_view) {
  llvm::Expected<TensorFile> file = TensorFile::open(path);
  if (!file)
    return toString(file.takeError());
  for (const auto &[name, tensor] : file->getTensors()) {
    readWhole(tensor);
    for (const char *part :
         {":codes", ":scales", ":offsets", ":factors", ":order", ":awq.4",
          ":gptq_codes.2", ":gptq_codes.3", ":gptq_sorted_codes.4",
          ":gptq_zeros.3", ":gptq_v2_zeros.8"})
      if (auto found = llvm::expectedToOptional(file->get(name.str() + part)))
        readWhole(*found);
  }
  return std::nullopt;
}

fuzz::Refusal fuzz::readGGUF(const std::string &path, std::string_view bytes) {
  // ASan guards the end of `bytes`, but not that of a mapped file.
  auto header = mlir::llm::GGUFHeader::parse(path, bytes);
  return header ? readTensorFile(path, bytes) : toString(header.takeError());
}
