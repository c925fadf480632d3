//===- WeightLoader.h - A checkpoint's tensors as values --------*- C++ -*-===//

#ifndef LLMDIALECT_LIB_IMPORT_WEIGHTLOADER_H
#define LLMDIALECT_LIB_IMPORT_WEIGHTLOADER_H

#include "Checkpoint.h"
#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Support/GGUF.h"
#include "Storage.h"

namespace mlir::llm {

/// A matrix `[outputs, inputs]` as it is stored.
struct StoredMatrix {
  int64_t columns;
  /// The floats, or else the codes.
  Value elements;
  /// With codes, the rest of an `llm.assemble`.
  Value scales = {};
  SchemeAttr scheme = {};
  Storage::Block block = {};
  SmallVector<Value, 2> extras = {};
  /// If not null, column `k` multiplies the input `order[k]`.
  Value order = {};
};

/// Builds the ops that name a checkpoint's tensors, quantized or not.
class WeightLoader {
public:
  enum class Role : uint8_t { Embedding, Projection, Head };

  WeightLoader(ImplicitLocOpBuilder &builder, const Checkpoint &checkpoint,
               Storage storage, FirstError &errors)
      : builder(builder), checkpoint(checkpoint), storage(std::move(storage)),
        errors(errors) {}

  const Storage &getStorage() const { return storage; }

  /// A tensor of one of `dtypes`, by default of floats.
  Value loadTensor(const std::string &name, ArrayRef<int64_t> shape,
                   ArrayRef<StringRef> dtypes = {});
  /// The matrix of the part `name`.
  StoredMatrix loadMatrix(const std::string &name, int64_t rows,
                          int64_t columns, Role role);
  /// `count` indices of `axis`, from `first` on.
  Value slice(Value tensor, int64_t axis, int64_t first, int64_t count);
  /// Some rows of a matrix whose scales each cover one row or all of them.
  StoredMatrix sliceRows(StoredMatrix matrix, int64_t first, int64_t count);
  /// A float tensor, or a `!llm.quantized`.
  Value assemble(const StoredMatrix &matrix);
  /// The `order` of the matrix that `assemble` has made `weight` from.
  Value getOrder(Value weight) const { return orders.lookup(weight); }

private:
  /// Checks the tensor `name`, as `loadTensor` does.
  Checkpoint::Weight find(const std::string &name, ArrayRef<int64_t> shape,
                          ArrayRef<StringRef> dtypes);
  /// A part of a packed tensor.
  Value loadPart(const Checkpoint::Weight &whole, const Twine &part,
                 ArrayRef<int64_t> shape, Type element);
  Value transpose(Value matrix);
  StoredMatrix loadBlocks(const std::string &name, int64_t rows,
                          int64_t columns, const GGUFType &type);
  StoredMatrix loadPacked(const std::string &name, int64_t rows,
                          int64_t columns);
  /// The order that sorts the inputs of a GPTQ matrix into groups of `group`,
  /// or null if they are sorted.
  Value loadOrder(const std::string &name, int64_t columns, int64_t group);
  StoredMatrix loadFP8(const std::string &name, int64_t rows, int64_t columns);
  StoredMatrix loadMLC(const std::string &name, int64_t rows, int64_t columns,
                       Role role);
  /// Sets the scales of `matrix`, and the block that their shape implies.
  void loadFP8Scales(const std::string &name, int64_t rows,
                     StoredMatrix &matrix);
  SchemeAttr getScheme(StringRef name) const {
    return SchemeAttr::lookup(builder.getContext(), name);
  }

  ImplicitLocOpBuilder &builder;
  const Checkpoint &checkpoint;
  Storage storage;
  FirstError &errors;
  DenseMap<Value, Value> orders;
  /// The groups behind the last order, which projections of one input share.
  std::vector<int32_t> lastGroups;
  Value lastOrder;
};

} // namespace mlir::llm

#endif // LLMDIALECT_LIB_IMPORT_WEIGHTLOADER_H
