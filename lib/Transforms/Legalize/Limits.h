//===- Limits.h - The types that a target lacks -----------------*- C++ -*-===//

#ifndef LLMDIALECT_TRANSFORMS_LEGALIZE_LIMITS_H
#define LLMDIALECT_TRANSFORMS_LEGALIZE_LIMITS_H

#include "LLMDialect/IR/LLMDialect.h"

namespace mlir::llm::legalize {

/// The element type of a shaped, complex or matrix type, or else `type`.
Type getScalarType(Type type);

/// A set of scalar types, asked about any type that holds them.
class TypeSet {
public:
  void insert(Type scalar) { types.insert(scalar); }
  bool has(Type type) const { return types.contains(getScalarType(type)); }

private:
  llvm::SmallDenseSet<Type, 16> types;
};

/// What a target lacks, and so what has to be emulated.
struct Limits {
  static Limits forCPU(MachineAttr cpu);
  /// `hasMatrices` says that the code runs only with cooperative f16 matrices.
  static Limits forGPU(TargetAttr target, bool hasMatrices);
  /// Reports a name that is not a type that can be emulated at `loc`.
  static FailureOr<Limits> fromNames(Location loc, ArrayRef<std::string> types,
                                     ArrayRef<std::string> arithmetic,
                                     ArrayRef<std::string> storage);

  /// Whether `type` is a memref that has to be made of 32-bit words.
  bool needsWords(Type type) const;
  /// Whether `type` is a memref that has to be made of bytes.
  bool needsBytes(Type type) const {
    return isa<BaseMemRefType>(type) && inBytes.has(type);
  }
  bool affects(Type type) const {
    return noArithmetic.has(type) || noTruncation.has(type) ||
           needsWords(type) || needsBytes(type);
  }

  /// For diagnostics.
  std::string name;
  /// Types that are computed in 32 bits.
  TypeSet noArithmetic;
  /// Floats that cannot even be moved, and become integers of their width.
  TypeSet noValues;
  /// Floats that the codec converts to f32, and from f32.
  TypeSet noExtension, noTruncation;
  /// Types that cannot be loaded or stored.
  TypeSet noStorage;
  /// Types narrower than a byte, of which a buffer has one in each byte.
  TypeSet inBytes;
  /// On a GPU, workgroup and private memory hold just the types that have
  /// arithmetic, whatever buffers can hold.
  bool isGPU = false;
};

} // namespace mlir::llm::legalize

#endif // LLMDIALECT_TRANSFORMS_LEGALIZE_LIMITS_H
