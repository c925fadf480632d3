//===- LLMTypes.cpp - Types of the llm dialect ----------------------------===//

#include "Detail.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

#define GET_TYPEDEF_CLASSES
#include "LLMDialect/IR/LLMTypes.cpp.inc"

void LLMDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "LLMDialect/IR/LLMTypes.cpp.inc"
      >();
}

/// Parses `<AxB`, and an `x` after it if an element type follows.
static ParseResult parseTwoSizes(AsmParser &parser,
                                 SmallVectorImpl<int64_t> &sizes,
                                 bool withTrailingX) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess() ||
      parser.parseDimensionList(sizes, /*allowDynamic=*/false, withTrailingX))
    return failure();
  if (sizes.size() != 2)
    return parser.emitError(loc, "expected 2 sizes, but got ") << sizes.size();
  return success();
}

//===----------------------------------------------------------------------===//
// QuantizedType
//===----------------------------------------------------------------------===//

Type QuantizedType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> sizes;
  if (parseTwoSizes(parser, sizes, /*withTrailingX=*/false) ||
      parser.parseComma())
    return {};
  SchemeAttr scheme = parseSchemeBody(parser);
  if (!scheme || parser.parseGreater())
    return {};
  return parser.getChecked<QuantizedType>(loc, parser.getContext(), sizes[0],
                                          sizes[1], scheme);
}

void QuantizedType::print(AsmPrinter &printer) const {
  printer << '<' << getRows() << 'x' << getColumns() << ", ";
  printSchemeBody(printer, getScheme());
  printer << '>';
}

SmallVector<int64_t, 4> QuantizedType::getCodesShape(Type stored) const {
  int64_t packed = getScheme().getCodesPer(stored);
  if (packed == 1)
    return {getRows(), getColumns()};
  return {getRows(), getGroupsPerRow() * getScheme().getGroupSize() / packed};
}

SmallVector<int64_t, 4>
QuantizedType::getScalesShape(ArrayRef<int64_t> block) const {
  return {llvm::divideCeilSigned(getRows(), block[0]),
          llvm::divideCeilSigned(getColumns(), block[1])};
}

SmallVector<SmallVector<int64_t, 4>>
QuantizedType::getOperandShapes(Type codes, ArrayRef<int64_t> block) const {
  SmallVector<SmallVector<int64_t, 4>> shapes{getCodesShape(codes)};
  shapes.append(1 + getScheme().hasOffsets(), getScalesShape(block));
  if (int64_t factors = getScheme().getNumFactors())
    shapes.push_back({getRows(), getGroupsPerRow() * factors});
  return shapes;
}

LogicalResult QuantizedType::verify(EmitErrorFn emitError, int64_t rows,
                                    int64_t columns, SchemeAttr) {
  if (failed(verifyRange(emitError, "the number of rows", rows, 1, kMaxSize)))
    return failure();
  return verifyRange(emitError, "the number of columns", columns, 1,
                     std::min(kMaxSize, kMaxElements / rows));
}

//===----------------------------------------------------------------------===//
// KVCacheType
//===----------------------------------------------------------------------===//

Type KVCacheType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> sizes;
  Type element;
  int64_t pageSize = 0;
  if (parseTwoSizes(parser, sizes, /*withTrailingX=*/true) ||
      parser.parseType(element) || parser.parseComma() ||
      parser.parseKeyword("page_size") || parser.parseEqual() ||
      parser.parseInteger(pageSize) || parser.parseGreater())
    return {};
  return parser.getChecked<KVCacheType>(loc, parser.getContext(), sizes[0],
                                        sizes[1], element, pageSize);
}

void KVCacheType::print(AsmPrinter &printer) const {
  printer << '<' << getNumHeads() << 'x' << getHeadSize() << 'x'
          << getElementType() << ", page_size = " << getPageSize() << '>';
}

LogicalResult KVCacheType::verify(EmitErrorFn emitError, int64_t numHeads,
                                  int64_t headSize, Type elementType,
                                  int64_t pageSize) {
  bool isInt8 = elementType.isSignlessInteger(8);
  if (!isInt8 && !isComputeFloat(elementType))
    return emitError() << "a cache holds f16, bf16, f32 or i8, not "
                       << elementType;
  if (isInt8 && headSize % 16)
    return emitError() << "an int8 cache needs a head size that is a multiple "
                          "of 16, but has "
                       << headSize;
  if (isInt8 && pageSize < 32)
    return emitError() << "an int8 cache needs a page size of at least 32, "
                          "but has "
                       << pageSize;
  if (pageSize < 1 || pageSize > 256 || !llvm::isPowerOf2_64(pageSize))
    return emitError() << "the page size must be a power of two up to 256, "
                          "but is "
                       << pageSize;
  if (failed(
          verifyRange(emitError, "the number of heads", numHeads, 1, kMaxSize)))
    return failure();
  return verifyRange(emitError, "the head size", headSize, 1, kMaxHeadSize);
}
