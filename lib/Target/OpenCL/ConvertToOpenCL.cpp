//===- ConvertToOpenCL.cpp - From gpu modules to OpenCL C in EmitC --------===//

#include "LLMDialect/Target/DeviceCode.h"
#include "LLMDialect/Target/Passes.h"
#include "LLMDialect/Target/Programs.h"
#include "Patterns.h"
#include "mlir/Conversion/SCFToEmitC/SCFToEmitC.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::llm {
#define GEN_PASS_DEF_CONVERTGPUTOOPENCLPASS
#include "LLMDialect/Target/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::opencl;

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

/// Whether values of `type` can be held, if only as bits.
static bool canHold(Type type, GPUAttr gpu) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getRank() == 1 && !vector.isScalable() &&
           llvm::is_contained({1, 2, 3, 4, 8, 16}, vector.getNumElements()) &&
           canHold(vector.getElementType(), gpu);
  if (auto memref = dyn_cast<MemRefType>(type))
    return memref.getRank() == 1 &&
           memref.getElementType().isIntOrIndexOrFloat() &&
           canHold(memref.getElementType(), gpu);
  return type.isIntOrIndexOrFloat() && getBits(type) > 0 &&
         getBits(type) <= (gpu.hasFeature("i64") ? 64 : 32);
}

static LogicalResult checkTypes(Operation *op, TypeRange types, GPUAttr gpu) {
  bool computes =
      isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) &&
      !isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op);
  for (Type type : types)
    if (!canHold(type, gpu) ||
        (computes && isa<FloatType>(getElementTypeOrSelf(type)) &&
         !isF32(type)))
      return op->emitOpError("uses ")
             << type << ", which this OpenCL device lacks";
  return success();
}

static LogicalResult checkTypes(gpu::GPUFuncOp kernel, GPUAttr gpu) {
  if (failed(checkTypes(kernel, kernel.front().getArgumentTypes(), gpu)))
    return failure();
  WalkResult result = kernel.getBody().walk([&](Operation *op) -> WalkResult {
    return success(succeeded(checkTypes(op, op->getOperandTypes(), gpu)) &&
                   succeeded(checkTypes(op, op->getResultTypes(), gpu)));
  });
  return failure(result.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// The kernel's interface
//===----------------------------------------------------------------------===//

/// Makes `held` stand for `argument` until its users are converted.
static void bind(SourceBuilder &b, Value argument, Value held) {
  argument.replaceAllUsesWith(
      b.create<UnrealizedConversionCastOp>(argument.getType(), held)
          .getResult(0));
}

static void bindBuffer(SourceBuilder &b, Block &entry, Value buffer,
                       bool isWritten) {
  MLIRContext *context = buffer.getContext();
  StringRef space = isWritten ? "__global" : "__global const";
  Value bytes = entry.addArgument(getPointerType(context, space, "uchar"),
                                  buffer.getLoc());
  Value offset = entry.addArgument(b.getType("uint"), buffer.getLoc());
  bind(b, buffer,
       b.create<emitc::CastOp>(
           getPointerType(context, space, getStoredName(buffer.getType())),
           b.apply<emitc::AddOp>(bytes, offset)));
}

static void bindSharedMemory(SourceBuilder &b, Value memory) {
  MLIRContext *context = memory.getContext();
  auto type = cast<MemRefType>(memory.getType());
  StringRef scalar = getStoredName(type);
  Type element = b.getType((kLocalPrefix + scalar).str());
  // C has no empty array.
  Value array = b.create<emitc::VariableOp>(
      emitc::ArrayType::get(std::max<int64_t>(type.getNumElements(), 1),
                            element),
      emitc::OpaqueAttr::get(context, ""));
  Value first =
      b.create<emitc::CastOp>(emitc::PointerType::get(element), array);
  bind(b, memory,
       b.create<emitc::CastOp>(getPointerType(context, "__local", scalar),
                               first));
}

/// Moves the body of `kernel` into a function that has the runtime's arguments.
static emitc::FuncOp createFunction(OpBuilder &builder, gpu::GPUFuncOp kernel,
                                    ProgramAttr program) {
  SourceBuilder b(builder, kernel.getLoc());
  auto function = b.create<emitc::FuncOp>(kOpenCLEntryPoint,
                                          builder.getFunctionType({}, {}));
  std::string size = llvm::formatv(
      "__attribute__((reqd_work_group_size({0}, 1, 1)))", program.getThreads());
  function.setSpecifiersAttr(builder.getStrArrayAttr({"__kernel", size}));

  Block &entry = *builder.createBlock(&function.getBody());
  for (auto [buffer, isWritten] :
       llvm::zip(kernel.getArguments(), program.getWrites().asArrayRef()))
    bindBuffer(b, entry, buffer, isWritten);
  for (Value scalar : kernel.getArguments()
                          .take_front(kernel.getNumArguments())
                          .take_back(program.getScalars())) {
    Value argument = entry.addArgument(b.getType("int"), scalar.getLoc());
    bind(b, scalar, b.convert(argument, "uint"));
  }
  for (Value memory : kernel.getWorkgroupAttributions())
    bindSharedMemory(b, memory);
  function.setFunctionType(
      builder.getFunctionType(entry.getArgumentTypes(), {}));
  entry.getOperations().splice(entry.end(), kernel.front().getOperations());
  return function;
}

/// Whether `kernel` reads a buffer that it writes.
static bool sharesBuffers(gpu::GPUFuncOp kernel, ProgramAttr program) {
  return llvm::any_of(
      llvm::zip(kernel.getArguments(), program.getWrites().asArrayRef()),
      [](auto pair) {
        auto [buffer, isWritten] = pair;
        return isWritten &&
               llvm::any_of(buffer.getUsers(),
                            llvm::IsaPred<memref::LoadOp, vector::LoadOp>);
      });
}

//===----------------------------------------------------------------------===//
// The body
//===----------------------------------------------------------------------===//

/// The source forbids contraction, so do it here, where the flags allow it.
static void contract(Operation *function) {
  RewritePatternSet patterns(function->getContext());
  populateUpliftToFMAPatterns(patterns);
  walkAndApplyPatterns(function, std::move(patterns));
  function->walk([](arith::MulFOp product) {
    if (product.use_empty())
      product.erase();
  });
}

/// `scf.for` compares signed numbers, while values are held unsigned.
static void makeSigned(emitc::ForOp loop) {
  OpBuilder builder(loop);
  SourceBuilder b(builder, loop.getLoc());
  Value counter = loop.getInductionVar();
  StringRef scalar = getScalarName(counter.getType());
  for (OpOperand &operand : loop->getOpOperands())
    operand.set(b.reinterpret(operand.get(), scalar.drop_front()));
  counter.setType(loop.getStep().getType());
  builder.setInsertionPointToStart(loop.getBody());
  Value held = b.convert(counter, scalar);
  counter.replaceAllUsesExcept(held, held.getDefiningOp());
}

static LogicalResult convertBody(emitc::FuncOp function, bool sharesBuffers) {
  MLIRContext *context = function.getContext();
  TypeConverter converter;
  converter.addConversion([](Type type) -> Type {
    return type.isIntOrIndexOrFloat() || isa<VectorType>(type)
               ? getHeldType(type)
               : type;
  });
  // The type of a pointer depends on where its memory was declared.
  converter.addConversion([](Value value) -> std::optional<Type> {
    auto cast = value.getDefiningOp<UnrealizedConversionCastOp>();
    if (cast && isa<MemRefType>(value.getType()))
      return cast.getOperand(0).getType();
    return std::nullopt;
  });
  auto materialize = [](OpBuilder &b, Type type, ValueRange inputs,
                        Location loc) -> Value {
    return UnrealizedConversionCastOp::create(b, loc, type, inputs)
        .getResult(0);
  };
  converter.addSourceMaterialization(materialize);
  converter.addTargetMaterialization(materialize);

  RewritePatternSet patterns(context);
  Lowerings lowerings{converter, patterns};
  addArithLowerings(lowerings);
  addDataLowerings(lowerings, sharesBuffers);
  populateSCFToEmitCConversionPatterns(patterns, converter);

  ConversionTarget target(*context);
  target.addLegalDialect<emitc::EmitCDialect>();
  target.addLegalOp<UnrealizedConversionCastOp>();
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(
          applyFullConversion(function, target, std::move(patterns), config)))
    return failure();

  // Upstream's pattern for `scf.while` assigns values that it has not
  // converted.
  function.walk([](emitc::AssignOp assign) {
    auto cast = assign.getValue().getDefiningOp<UnrealizedConversionCastOp>();
    if (cast && cast.getType(0) != assign.getVar().getType().getValueType())
      assign.getValueMutable().set(cast.getOperand(0));
  });
  SmallVector<UnrealizedConversionCastOp> casts;
  function.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  function.walk(makeSigned);
  return success();
}

static OwningOpRef<ModuleOp> convertProgram(gpu::GPUModuleOp source,
                                            gpu::GPUFuncOp kernel,
                                            ProgramAttr program,
                                            TargetAttr target) {
  if (failed(checkTypes(kernel, target.getGpu())))
    return nullptr;
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(source.getLoc(), source.getName());
  LLMDialect::ProgramAttrHelper(source.getContext()).setAttr(*module, program);
  auto b = OpBuilder::atBlockEnd(module->getBody());
  emitc::VerbatimOp::create(b, source.getLoc(),
                            "#pragma OPENCL FP_CONTRACT OFF");

  bool shares = sharesBuffers(kernel, program);
  emitc::FuncOp function = createFunction(b, kernel, program);
  contract(function);
  if (failed(checkLimits(source, target, program, getLocalBytes(*module),
                         "arguments")) ||
      failed(convertBody(function, shares)))
    return nullptr;
  return module;
}

namespace {
struct ConvertGPUToOpenCL
    : llm::impl::ConvertGPUToOpenCLPassBase<ConvertGPUToOpenCL> {
  void runOnOperation() override {
    FailureOr<TargetAttr> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!isOpenCL(target->getGpu())) {
      emitError(getOperation().getLoc(), "device '")
          << target->getDevice() << "' does not run OpenCL C";
      return signalPassFailure();
    }
    if (failed(convertPrograms(getOperation(), [&](auto... parts) {
          return convertProgram(parts..., *target);
        })))
      signalPassFailure();
  }
};
} // namespace
