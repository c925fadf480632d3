//===- Limits.cpp - The types that a target lacks -------------------------===//

#include "Limits.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/ScopedPrinter.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::legalize;

Type legalize::getScalarType(Type type) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    return getScalarType(shaped.getElementType());
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType();
  if (auto matrix = dyn_cast<gpu::MMAMatrixType>(type))
    return matrix.getElementType();
  return type;
}

template <typename... Types>
static SmallVector<Type> getTypes(MLIRContext *context) {
  return {Types::get(context)...};
}

static SmallVector<Type> getNarrowFloats(MLIRContext *context) {
  return getTypes<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type,
                  Float8E4M3FNUZType, Float8E5M2FNUZType, Float8E8M0FNUType,
                  Float8E4M3Type, Float8E3M4Type, Float8E4M3B11FNUZType,
                  Float6E2M3FNType, Float6E3M2FNType, Float4E2M1FNType>(
      context);
}

static void removeArithmetic(Limits &limits, Type type) {
  limits.noArithmetic.insert(type);
  if (isa<FloatType>(type)) {
    limits.noExtension.insert(type);
    limits.noTruncation.insert(type);
  }
}

static void removeFloat(Limits &limits, Type type) {
  removeArithmetic(limits, type);
  limits.noValues.insert(type);
}

/// What no target has: narrow floats other than f16, and parts of bytes.
static Limits getCommonLimits(MLIRContext *context, StringRef name) {
  Limits limits;
  limits.name = name;
  for (Type type : getNarrowFloats(context))
    if (!type.isF16())
      removeFloat(limits, type);
  for (unsigned width = 2; width < 8; ++width)
    limits.inBytes.insert(IntegerType::get(context, width));
  return limits;
}

Limits Limits::forCPU(MachineAttr cpu) {
  Limits limits = getCommonLimits(cpu.getContext(), cpu.getTriple());
  Type f16 = Float16Type::get(cpu.getContext());
  if (llvm::Triple(cpu.getTriple()).isAArch64() || cpu.hasFeature("f16c"))
    limits.noArithmetic.insert(f16);
  else
    removeFloat(limits, f16);
  return limits;
}

Limits Limits::forGPU(TargetAttr target, bool hasMatrices) {
  Builder b(target.getContext());
  GPUAttr gpu = target.getGpu();
  Limits limits = getCommonLimits(b.getContext(), target.getDevice());
  limits.isGPU = true;
  limits.inBytes.insert(b.getI1Type());
  for (Type type :
       getTypes<FloatTF32Type, Float64Type, Float80Type, Float128Type>(
           b.getContext()))
    removeFloat(limits, type);

  // A device may round to f16 towards zero, which matrix operands tolerate.
  // PTX rounds properly.
  bool truncates = hasMatrices || gpu.getApi() == "cuda";
  if (!truncates && gpu.hasFeature("f16"))
    limits.noTruncation.insert(b.getF16Type());
  else if (!truncates)
    removeFloat(limits, b.getF16Type());

  for (unsigned width = 2; width <= 64; ++width)
    if (width != 32 && !gpu.hasFeature("i" + std::to_string(width)))
      limits.noArithmetic.insert(b.getIntegerType(width));
  if (!gpu.hasFeature("i64"))
    limits.noStorage.insert(b.getI64Type());
  if (!gpu.hasFeature("storage8"))
    limits.noStorage.insert(b.getI8Type());
  if (!gpu.hasFeature("storage16")) {
    limits.noStorage.insert(b.getI16Type());
    limits.noStorage.insert(b.getF16Type());
  }
  return limits;
}

static FailureOr<SmallVector<Type>> parseNames(Location loc,
                                               ArrayRef<std::string> names) {
  SmallVector<Type> known = getNarrowFloats(loc.getContext()), types;
  for (unsigned width : {4, 8, 16, 64})
    known.push_back(IntegerType::get(loc.getContext(), width));
  for (const std::string &name : names) {
    const Type *found = llvm::find_if(
        known, [&](Type type) { return llvm::to_string(type) == name; });
    if (found == known.end())
      return emitError(loc, "llm-legalize-dtypes cannot emulate '")
             << name << "'; choose from " << known;
    types.push_back(*found);
  }
  return types;
}

FailureOr<Limits> Limits::fromNames(Location loc, ArrayRef<std::string> types,
                                    ArrayRef<std::string> arithmetic,
                                    ArrayRef<std::string> storage) {
  auto lacking = parseNames(loc, types);
  auto notComputed = parseNames(loc, arithmetic);
  auto notStored = parseNames(loc, storage);
  if (failed(lacking) || failed(notComputed) || failed(notStored))
    return failure();

  Limits limits;
  limits.name = "the target";
  for (Type type : *lacking) {
    removeArithmetic(limits, type);
    (isa<FloatType>(type) ? limits.noValues : limits.noStorage).insert(type);
  }
  for (Type type : *notComputed)
    removeArithmetic(limits, type);
  for (Type type : *notStored)
    limits.noStorage.insert(type);
  return limits;
}

bool Limits::needsWords(Type type) const {
  auto memref = dyn_cast<BaseMemRefType>(type);
  if (!memref)
    return false;
  auto space =
      dyn_cast_if_present<gpu::AddressSpaceAttr>(memref.getMemorySpace());
  bool isLocal =
      isGPU && space && space.getValue() != gpu::AddressSpace::Global;
  return (isLocal ? noArithmetic : noStorage).has(type);
}
