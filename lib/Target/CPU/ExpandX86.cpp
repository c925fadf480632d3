//===- ExpandX86.cpp - x86 instructions as portable vector code -----------===//
//
// Each expansion follows Intel's manual, saturation and wrapping included, so a
// schedule that overflows on the real instruction does so here too.
//
//===----------------------------------------------------------------------===//

#include "ExpandX86.h"

#include "LLMDialect/Numerics/Expr.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::llm;

static int64_t countLanes(Expr vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

/// The i32 sums of the products of each `count` adjacent lanes.
static Expr addProducts(Expr lhs, bool isSigned, Expr rhs, int64_t count) {
  Type i32 = lhs.getBuilder().getI32Type();
  Expr products = isSigned ? lhs.to(i32) : lhs.zeroExtend(i32), sum;
  products = products * rhs.to(i32);
  for (int64_t i = 0; i < count; ++i) {
    Expr part = shuffleLanes(products, countLanes(products) / count,
                             [&](int64_t lane) { return lane * count + i; });
    sum = sum ? sum + part : part;
  }
  return sum;
}

static Expr expandPmaddubsw(ArrayRef<Expr> x) {
  return clamp(addProducts(x[0], /*isSigned=*/false, x[1], 2), INT16_MIN,
               INT16_MAX)
      .to(x[0].getBuilder().getI16Type());
}

static Expr expandPmaddwd(ArrayRef<Expr> x) {
  return addProducts(x[0], /*isSigned=*/true, x[1], 2);
}

static Expr expandVpdpbusd(ArrayRef<Expr> x) {
  return x[0] + addProducts(x[1], /*isSigned=*/false, x[2], 4);
}

static Expr expandPsignb(ArrayRef<Expr> x) { return x[0] * clamp(x[1], -1, 1); }

static Expr expandPshufb(ArrayRef<Expr> x) {
  Expr result = x[0].like(0), index = x[1] & (INT8_MIN | 15);
  for (int64_t i = 0; i < 16; ++i) {
    Expr entry = shuffleLanes(x[0], countLanes(x[0]),
                              [&](int64_t lane) { return lane / 16 * 16 + i; });
    result = select(equal(index, i), entry, result);
  }
  return result;
}

namespace {
struct Instruction {
  StringLiteral name, feature;
  Expr (*expand)(ArrayRef<Expr>);
};

constexpr Instruction kInstructions[] = {
    {"llvm.x86.avx2.pmadd.ub.sw", "avx2", expandPmaddubsw},
    {"llvm.x86.avx2.pmadd.wd", "avx2", expandPmaddwd},
    {"llvm.x86.avx2.pshuf.b", "avx2", expandPshufb},
    {"llvm.x86.avx2.psign.b", "avx2", expandPsignb},
    {"llvm.x86.avx512.pmaddubs.w.512", "avx512bw", expandPmaddubsw},
    {"llvm.x86.avx512.pmaddw.d.512", "avx512bw", expandPmaddwd},
    {"llvm.x86.avx512.pshuf.b.512", "avx512bw", expandPshufb},
    {"llvm.x86.avx512.vpdpbusd.256", "avxvnni", expandVpdpbusd},
    {"llvm.x86.avx512.vpdpbusd.512", "avx512vnni", expandVpdpbusd}};

} // namespace

/// Kernels have hundreds of each instruction, which would take long to compile
/// if each were expanded in its place.
static func::FuncOp getOrCreateFunction(LLVM::CallIntrinsicOp op,
                                        const Instruction &instruction) {
  auto module = op->getParentOfType<ModuleOp>();
  std::string name = ("expanded." + instruction.name).str();
  if (auto existing = module.lookupSymbol<func::FuncOp>(name))
    return existing;
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), module.getBody());
  auto function = func::FuncOp::create(
      b, name, b.getFunctionType(op.getArgs().getTypes(), op.getResultTypes()));
  function.setPrivate();
  function.setNoInline(true);
  b.setInsertionPointToStart(function.addEntryBlock());
  auto operands = llvm::map_to_vector(
      function.getArguments(), [&](Value operand) { return Expr(b, operand); });
  func::ReturnOp::create(b, Value(instruction.expand(operands)));
  return function;
}

namespace {
template <typename OpTy>
struct CPUPattern : OpRewritePattern<OpTy> {
  CPUPattern(MachineAttr cpu)
      : OpRewritePattern<OpTy>(cpu.getContext()), cpu(cpu) {}
  MachineAttr cpu;
};

struct ExpandInstruction : CPUPattern<LLVM::CallIntrinsicOp> {
  using CPUPattern::CPUPattern;
  LogicalResult matchAndRewrite(LLVM::CallIntrinsicOp op,
                                PatternRewriter &rewriter) const override {
    const Instruction *found = llvm::find_if(
        kInstructions, [&](auto &row) { return row.name == op.getIntrin(); });
    if (found == std::end(kInstructions) || cpu.hasFeature(found->feature))
      return failure();
    rewriter.replaceOpWithNewOp<func::CallOp>(
        op, getOrCreateFunction(op, *found), op.getArgs());
    return success();
  }
};

/// Empty assembly only holds a value in a register, which must then exist.
struct DropWidePin : CPUPattern<LLVM::InlineAsmOp> {
  using CPUPattern::CPUPattern;
  LogicalResult matchAndRewrite(LLVM::InlineAsmOp op,
                                PatternRewriter &rewriter) const override {
    if (!op.getAsmString().empty() || op.getConstraints() != "=v,0" ||
        op->getNumOperands() != 1 || op->getNumResults() != 1)
      return failure();
    auto type = dyn_cast<VectorType>(op.getRes().getType());
    bool isWide =
        type && type.getNumElements() * type.getElementTypeBitWidth() > 256;
    if (cpu.hasFeature(isWide ? "avx512bw" : "avx2"))
      return failure();
    rewriter.replaceOp(op, op->getOperands());
    return success();
  }
};
} // namespace

void llm::populateX86ExpansionPatterns(RewritePatternSet &patterns,
                                       MachineAttr cpu) {
  patterns.add<ExpandInstruction, DropWidePin>(cpu);
}
