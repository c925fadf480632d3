//===- MarkKernels.cpp - Mark kernels for profiles ------------------------===//

#include "LLMDialect/IR/LLMDialect.h"
#include "LLMDialect/Numerics/Formulas.h"
#include "LLMDialect/Numerics/PanelLayout.h"
#include "LLMDialect/Transforms/Marks.h"
#include "LLMDialect/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

namespace mlir::llm {
#define GEN_PASS_DEF_MARKKERNELSPASS
#include "LLMDialect/Transforms/Passes.h.inc"
} // namespace mlir::llm

using namespace mlir;
using namespace mlir::llm;
using Tensor = TypedValue<RankedTensorType>;

static int64_t getBytes(Type scalar) {
  return static_cast<int64_t>(DataLayout().getTypeSize(scalar));
}

/// The bytes of a tensor whose dynamic sizes are all 1.
static int64_t getUnitBytes(Type element, ArrayRef<int64_t> shape) {
  return getBytes(element) *
         llvm::product_of(llvm::make_filter_range(shape, ShapedType::isStatic),
                          int64_t{1});
}

static int64_t getTableRowBytes(Type table) {
  if (auto quantized = dyn_cast<QuantizedType>(table))
    return PanelLayout(quantized).getPanelBytes() / PanelLayout::kRows;
  auto tensor = cast<RankedTensorType>(table);
  return getUnitBytes(tensor.getElementType(), tensor.getShape().drop_front());
}

/// The bytes of one position's keys and values.
static int64_t getKeyBytes(KVCacheType cache) {
  ArrayRef<int64_t> shape = PageLayout{cache}.getStorageType().getShape();
  return getUnitBytes(cache.getElementType(), shape.drop_front()) /
         cache.getPageSize();
}

/// A layer's name, or else a file's name and a line.
static std::string describe(Location loc) {
  if (auto name = loc->findInstanceOf<NameLoc>())
    return name.getName().str();
  if (auto line = loc->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}",
                         llvm::sys::path::filename(line.getFilename()),
                         line.getLine());
  return "unknown";
}

namespace {
/// The work of one dispatch, whose kernel is still on tensors.
class Site {
public:
  Site(DispatchOp dispatch, func::FuncOp kernel) : dispatch(dispatch) {
    rows = dyn_cast<Tensor>(dispatch.getOutputs().back());
    for (Operation &op : kernel.front().without_terminator())
      countOp(op);
    for (BlockArgument argument : kernel.getArguments())
      countOperand(argument);
  }

  SiteAttr getAttr() {
    Builder b(dispatch);
    return b.getAttr<SiteAttr>(dispatch.getCalleeAttr().getAttr(),
                               b.getStringAttr(llvm::join(ops, ", ")),
                               b.getStringAttr(describe(dispatch.getLoc())),
                               bytes, rowBytes, rowMacs, keyBytes, keyMacs,
                               window, positions);
  }

  /// The size of the first axis, times the other sizes that are dynamic.
  Value createRows(ImplicitLocOpBuilder &b) const {
    Value count = arith::ConstantIndexOp::create(b, 1);
    for (int64_t axis = 0; rows && axis < rows.getType().getRank(); ++axis)
      if (axis == 0 || rows.getType().isDynamicDim(axis))
        count = b.createOrFold<arith::MulIOp>(
            b.createOrFold<tensor::DimOp>(rows, axis), count);
    return count;
  }

  /// The positions that a row of the page table has room for.
  Value createKeys(ImplicitLocOpBuilder &b) const {
    Value size = arith::ConstantIndexOp::create(b, pageSize);
    return pageTable ? b.createOrFold<arith::MulIOp>(
                           b.createOrFold<tensor::DimOp>(pageTable, 1), size)
                     : size;
  }

private:
  Value getOperand(Value inKernel) {
    auto argument = dyn_cast<BlockArgument>(inKernel);
    return argument ? dispatch.getOperand(argument.getArgNumber()) : Value();
  }

  void countOp(Operation &op) {
    if (isa<linalg::GenericOp>(op))
      ops.push_back("elementwise");
    else if (isa_and_present<LLMDialect>(op.getDialect()))
      ops.push_back(op.getName().stripDialect().str());

    if (auto matmul = dyn_cast<QuantizedMatmulOp>(op)) {
      QuantizedType weight = matmul.getWeight().getType();
      ops.back() = llvm::formatv("matmul {0}x{1}", weight.getRows(),
                                 weight.getColumns());
      rowMacs += weight.getRows() * weight.getColumns();
    } else if (auto embedding = dyn_cast<EmbeddingOp>(op)) {
      rowBytes += getTableRowBytes(embedding.getTable().getType());
    } else if (auto recurrence = dyn_cast<RecurrenceOp>(op)) {
      rows = dyn_cast_if_present<Tensor>(getOperand(recurrence.getPositions()));
    } else if (auto append = dyn_cast<KVAppendOp>(op)) {
      rows = dyn_cast_if_present<Tensor>(getOperand(append.getPositions()));
      rowBytes += getKeyBytes(append.getCache().getType());
    } else if (auto read = dyn_cast<KVReadOp>(op)) {
      rowBytes += getKeyBytes(read.getCache().getType());
    } else if (auto attention = dyn_cast<AttentionOp>(op);
               attention && attention.getCache()) {
      countAttention(attention);
    }
  }

  void countAttention(AttentionOp op) {
    KVCacheType cache = op.getCache().getType();
    keyBytes = getKeyBytes(cache);
    keyMacs = 2 * op.getType().getDimSize(1) * cache.getHeadSize();
    window = op.getWindow().value_or(0);
    pageTable = getOperand(op.getPageTable());
    pageSize = cache.getPageSize();
    // The runtime can read the positions only if its caller passed them.
    auto function = dispatch->getParentOfType<func::FuncOp>();
    auto list =
        dyn_cast_if_present<BlockArgument>(getOperand(op.getPositions()));
    if (list && function && function.isPublic() &&
        list.getOwner() == &function.front() &&
        !function.getArgAttr(list.getArgNumber(),
                             LLMDialect::WeightIndexAttrHelper::getNameStr()))
      positions = list.getArgNumber();
  }

  /// Counts an operand that the kernel moves whole.
  void countOperand(BlockArgument argument) {
    auto isTable = [](OpOperand &use) {
      auto lookup = dyn_cast<EmbeddingOp>(use.getOwner());
      return lookup && &use == &lookup.getTableMutable();
    };
    if (llvm::any_of(argument.getUses(), isTable))
      return;
    if (auto quantized = dyn_cast<QuantizedType>(argument.getType()))
      bytes += PanelLayout(quantized).getBytes();
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type)
      return;
    int64_t unit = getUnitBytes(type.getElementType(), type.getShape());
    if (type.hasStaticShape())
      bytes += unit;
    else if (rows &&
             type.getNumDynamicDims() == rows.getType().getNumDynamicDims())
      rowBytes += unit / std::max<int64_t>(rows.getType().getDimSize(0), 1);
  }

  DispatchOp dispatch;
  /// The tensor that gives the number of rows, or null if there is one row.
  Tensor rows;
  Value pageTable;
  SmallVector<std::string> ops;
  int64_t bytes = 0, rowBytes = 0, rowMacs = 0, keyBytes = 0, keyMacs = 0;
  int64_t window = 0, positions = -1, pageSize = 0;
};

struct MarkKernelsPass : llm::impl::MarkKernelsPassBase<MarkKernelsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    LLMDialect::SitesAttrHelper helper(&getContext());
    if (helper.isAttrPresent(module))
      return;

    SymbolTable symbols(module);
    ImplicitLocOpBuilder b(module.getLoc(), &getContext());
    func::FuncOp mark;
    SmallVector<Attribute> sites;
    module.walk([&](DispatchOp dispatch) {
      auto kernel = symbols.lookup<func::FuncOp>(dispatch.getCallee());
      // What a scheduled kernel does is no longer known.
      if (!kernel || kernel.isExternal() || kernel.getNumResults() == 0 ||
          dispatch.getOutputs().empty())
        return;
      if (!mark) {
        mark = func::FuncOp::create(
            module.getLoc(), kMarkFunction,
            b.getFunctionType(SmallVector<Type>(3, b.getIndexType()), {}));
        mark.setPrivate();
        symbols.insert(mark);
      }
      Site site(dispatch, kernel);
      b.setLoc(dispatch.getLoc());
      b.setInsertionPoint(dispatch);
      Value number = arith::ConstantIndexOp::create(b, std::ssize(sites));
      func::CallOp::create(
          b, mark, ValueRange{number, site.createRows(b), site.createKeys(b)});
      b.setInsertionPointAfter(dispatch);
      Value end = arith::ConstantIndexOp::create(b, -1);
      func::CallOp::create(b, mark, ValueRange{end, end, end});
      sites.push_back(site.getAttr());
    });
    if (!sites.empty())
      helper.setAttr(module, b.getArrayAttr(sites));
  }
};
} // namespace
