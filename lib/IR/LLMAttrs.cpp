//===- LLMAttrs.cpp - Attributes of the llm dialect -----------------------===//

#include "Detail.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::llm;
using namespace mlir::llm::detail;

#include "LLMDialect/IR/LLMEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "LLMDialect/IR/LLMAttrs.cpp.inc"

void LLMDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "LLMDialect/IR/LLMAttrs.cpp.inc"
      >();
}

bool MachineAttr::hasFeature(StringRef name) const {
  return llvm::any_of(llvm::split(getFeatures(), ','), [&](StringRef feature) {
    return feature.consume_front("+") && feature == name;
  });
}

StringRef GPUAttr::getArchitecture() const {
  for (StringRef feature : llvm::split(getFeatures(), ','))
    if (feature.starts_with("sm_"))
      return feature;
  return {};
}

int64_t GPUAttr::getComputeCapability() const {
  int64_t number = 0;
  return getArchitecture().substr(3).consumeInteger(10, number) ? 0 : number;
}

//===----------------------------------------------------------------------===//
// SchemeAttr
//===----------------------------------------------------------------------===//

namespace {
enum Offsets : uint8_t { None, Floats, ZeroPoints };

struct NamedScheme {
  SchemeAttr get(MLIRContext *context) const {
    if (rule == QuantRule::Search)
      return SchemeAttr::getSearched(context, bits, groupSize);
    Builder builder(context);
    Type floatType = (builder.*getFloatType)();
    if (rule == QuantRule::Cast)
      return SchemeAttr::getCast(floatType);
    Type element = builder.getIntegerType(bits);
    if (rule == QuantRule::TensorMax)
      element = builder.getType<Float8E4M3FNType>();
    else if (rule == QuantRule::Unscaled)
      element = builder.getType<Float8E5M2Type>();
    Type offset, factor;
    if (offsets != None)
      offset = offsets == Floats ? floatType : builder.getIntegerType(8, false);
    if (factorBits)
      factor = builder.getIntegerType(std::abs(factorBits), factorBits < 0);
    return SchemeAttr::get(context, element, groupSize, floatType, zeroPoint,
                           rule, offset, subgroupSize, factor);
  }

  StringLiteral name;
  QuantRule rule;
  /// The type of the scales, or of the elements if there are no scales.
  FloatType (Builder::*getFloatType)();
  unsigned bits = 0;
  int64_t groupSize = 0;
  int64_t zeroPoint = 0;
  Offsets offsets = None;
  int64_t subgroupSize = 0;
  /// Negative for signed factors.
  int factorBits = 0;
};
} // namespace

/// MLC's `_0` and `_1` differ only in layout, which here is the target's.
static constexpr NamedScheme kSchemes[] = {
    {"q4_0", QuantRule::SignedPeak, &Builder::getF16Type, 4, 32, 8},
    {"q8_0", QuantRule::AbsMax, &Builder::getF16Type, 8, 32, 127},
    {"q4f16_1", QuantRule::AbsMaxNarrow, &Builder::getF16Type, 4, 32, 7},
    {"q4f16_0", QuantRule::AbsMaxNarrow, &Builder::getF16Type, 4, 32, 7},
    {"q4f32_1", QuantRule::AbsMaxNarrow, &Builder::getF32Type, 4, 32, 7},
    {"q3f16_1", QuantRule::AbsMaxNarrow, &Builder::getF16Type, 3, 40, 3},
    {"q3f16_0", QuantRule::AbsMaxNarrow, &Builder::getF16Type, 3, 40, 3},
    {"e4m3_e4m3_f16", QuantRule::TensorMax, &Builder::getF32Type, 8, 128},
    {"e5m2_e5m2_f16", QuantRule::Unscaled, &Builder::getF16Type, 8, 128},
    {"q0f32", QuantRule::Cast, &Builder::getF32Type},
    {"q0f16", QuantRule::Cast, &Builder::getF16Type},
    {"q0bf16", QuantRule::Cast, &Builder::getBF16Type},
    // In a type. The pass option of this name gives each matrix a scheme below.
    {"q4", QuantRule::SignedPeak, &Builder::getF16Type, 4, 32, 8},
    {"q3g32", QuantRule::Search, nullptr, 3, 32},
    {"q3g64", QuantRule::Search, nullptr, 3, 64},
    {"q3g96", QuantRule::Search, nullptr, 3, 96},
    {"q3g128", QuantRule::Search, nullptr, 3, 128},
    {"q3g160", QuantRule::Search, nullptr, 3, 160},
    {"q3g192", QuantRule::Search, nullptr, 3, 192},
    {"q3g224", QuantRule::Search, nullptr, 3, 224},
    {"q3g256", QuantRule::Search, nullptr, 3, 256},
    {"q4g32", QuantRule::Search, nullptr, 4, 32},
    {"q4g64", QuantRule::Search, nullptr, 4, 64},
    {"q4g96", QuantRule::Search, nullptr, 4, 96},
    {"q4g128", QuantRule::Search, nullptr, 4, 128},
    {"q4g160", QuantRule::Search, nullptr, 4, 160},
    {"q4g192", QuantRule::Search, nullptr, 4, 192},
    {"q4g224", QuantRule::Search, nullptr, 4, 224},
    {"q4g256", QuantRule::Search, nullptr, 4, 256},
    {"q5g32", QuantRule::Search, nullptr, 5, 32},
    {"q5g64", QuantRule::Search, nullptr, 5, 64},
    {"q5g96", QuantRule::Search, nullptr, 5, 96},
    {"q5g128", QuantRule::Search, nullptr, 5, 128},
    {"q5g160", QuantRule::Search, nullptr, 5, 160},
    {"q5g192", QuantRule::Search, nullptr, 5, 192},
    {"q5g224", QuantRule::Search, nullptr, 5, 224},
    {"q5g256", QuantRule::Search, nullptr, 5, 256},
    {"q5_0", QuantRule::SignedPeak, &Builder::getF16Type, 5, 32, 16},
    {"q4_1", QuantRule::Given, &Builder::getF16Type, 4, 32, 0, Floats},
    {"q5_1", QuantRule::Given, &Builder::getF16Type, 5, 32, 0, Floats},
    {"q2_k", QuantRule::Given, &Builder::getF16Type, 2, 256, 0, Floats, 16, 4},
    {"q3_k", QuantRule::Given, &Builder::getF16Type, 3, 256, 4, None, 16, -6},
    {"q4_k", QuantRule::Given, &Builder::getF16Type, 4, 256, 0, Floats, 32, 6},
    {"q5_k", QuantRule::Given, &Builder::getF16Type, 5, 256, 0, Floats, 32, 6},
    {"q6_k", QuantRule::Given, &Builder::getF16Type, 6, 256, 32, None, 16, -8},
    // GGUF's Q8_0 can hold a -128, although its quantizer makes none.
    {"q8_0_full", QuantRule::Given, &Builder::getF16Type, 8, 32, 128},
    {"gptq", QuantRule::Given, &Builder::getF16Type, 4, 128, 0, ZeroPoints},
    {"awq", QuantRule::Given, &Builder::getF16Type, 4, 128, 0, ZeroPoints},
};

SchemeAttr SchemeAttr::lookup(MLIRContext *context, StringRef name) {
  for (const NamedScheme &scheme : kSchemes)
    if (scheme.name == name)
      return scheme.get(context);
  return {};
}

SchemeAttr SchemeAttr::getSearched(MLIRContext *context, unsigned bits,
                                   int64_t groupSize) {
  Builder b(context);
  return get(context, b.getIntegerType(bits), groupSize, b.getBF16Type(),
             int64_t{1} << (bits - 1), QuantRule::Search, Type(),
             /*subgroupSize=*/32, b.getIntegerType(5, /*isSigned=*/true));
}

SmallVector<StringRef> SchemeAttr::getNames() {
  SmallVector<StringRef> names;
  for (const NamedScheme &scheme : kSchemes)
    if (scheme.rule != QuantRule::Given && scheme.rule != QuantRule::Search)
      names.push_back(scheme.name);
  return names;
}

StringRef SchemeAttr::getName() const {
  for (const NamedScheme &scheme : kSchemes)
    if (scheme.get(getContext()) == *this)
      return scheme.name;
  return {};
}

int64_t SchemeAttr::getMaxCode() const {
  if (auto type = dyn_cast<FloatType>(getElementType()))
    return APFloat::getLargest(type.getFloatSemantics())
        .bitcastToAPInt()
        .getSExtValue();
  bool usesAll = getRule() == QuantRule::SignedPeak ||
                 getRule() == QuantRule::Given || isSearched();
  return usesAll ? (1 << getBits()) - 1 : 2 * getZeroPoint();
}

static LogicalResult verifySubgroups(EmitErrorFn emitError, int64_t groupSize,
                                     Type offsetType, int64_t subgroupSize,
                                     Type factorType) {
  // Factors are packed in quads, as codes are.
  if (subgroupSize < 16 || subgroupSize > 64 || subgroupSize % 16 != 0 ||
      groupSize % (4 * subgroupSize) != 0)
    return emitError() << "the subgroup must be a multiple of 16, and the "
                          "group a multiple of 4 subgroups";
  auto factor = dyn_cast_if_present<IntegerType>(factorType);
  if (!factor || factor.isSignless() || factor.getWidth() < 2 ||
      factor.getWidth() > 8)
    return emitError() << "subgroups need factors of ui2 to ui8 or si2 to si8";
  if (offsetType && (offsetType.isInteger() || factor.isSigned()))
    return emitError()
           << "with subgroups, offsets must be floats with unsigned factors";
  return success();
}

LogicalResult SchemeAttr::verify(EmitErrorFn emitError, Type elementType,
                                 int64_t groupSize, Type scaleType,
                                 int64_t zeroPoint, QuantRule rule,
                                 Type offsetType, int64_t subgroupSize,
                                 Type factorType) {
  if (rule == QuantRule::Search) {
    unsigned bits = elementType.isSignlessInteger()
                        ? elementType.getIntOrFloatBitWidth()
                        : 0;
    if (bits < 3 || bits > 5 || groupSize < 32 || groupSize > 256 ||
        groupSize % 32 != 0 || !isa_and_present<BFloat16Type>(scaleType) ||
        zeroPoint != 1 << (bits - 1) || offsetType || subgroupSize != 32 ||
        !factorType || !factorType.isSignedInteger(5))
      return emitError() << "the rule search needs i3 to i5 codes with the "
                            "zero point in their middle, bf16 scales, and "
                            "groups of 1 to 8 subgroups of 32 with si5 factors";
    return success();
  }
  bool hasSubgroups = subgroupSize != 0 || factorType;
  if (rule != QuantRule::Given && (offsetType || hasSubgroups))
    return emitError() << "offsets and subgroups need the rule given";
  if (rule == QuantRule::Cast) {
    if (!isComputeFloat(elementType))
      return emitError() << "the rule cast needs f16, bf16 or f32 elements, "
                            "but has "
                         << elementType;
    if (groupSize != 1 || scaleType || zeroPoint != 0)
      return emitError() << "the rule cast takes no group, scale or zero point";
    return success();
  }

  if (groupSize < 4 || groupSize > 256 || groupSize % 4 != 0)
    return emitError() << "the group must be a multiple of 4 up to 256, but is "
                       << groupSize;
  if (!isComputeFloat(scaleType))
    return emitError() << "scales must be f16, bf16 or f32";
  if (rule == QuantRule::TensorMax || rule == QuantRule::Unscaled) {
    if (!isa<Float8E4M3FNType, Float8E5M2Type>(elementType) || zeroPoint != 0)
      return emitError() << "the rule " << stringifyQuantRule(rule)
                         << " needs f8E4M3FN or f8E5M2 codes and no zero point";
    if (rule == QuantRule::TensorMax && !scaleType.isF32())
      return emitError() << "the rule tensor_max needs f32 scales";
    return success();
  }

  if (!elementType.isSignlessInteger() ||
      elementType.getIntOrFloatBitWidth() < 2 ||
      elementType.getIntOrFloatBitWidth() > 8)
    return emitError() << "codes must be i2 to i8, but are " << elementType;
  if (hasSubgroups && elementType.isInteger(8))
    return emitError() << "subgroups need codes of at most 7 bits";
  if (hasSubgroups && failed(verifySubgroups(emitError, groupSize, offsetType,
                                             subgroupSize, factorType)))
    return failure();
  if (offsetType) {
    if (zeroPoint != 0 ||
        (offsetType != scaleType && !offsetType.isUnsignedInteger(8)))
      return emitError() << "offsets must be ui8 or of the scale type, and "
                            "take the place of a zero point";
    return success();
  }
  if (failed(verifyRange(emitError, "the zero point", zeroPoint, 1,
                         rule == QuantRule::Given ? 128 : 127)))
    return failure();

  int64_t largest = (int64_t{1} << elementType.getIntOrFloatBitWidth()) - 1;
  bool symmetric = rule != QuantRule::SignedPeak && rule != QuantRule::Given;
  if ((symmetric ? 2 * zeroPoint : zeroPoint) > largest)
    return emitError() << "with zero point " << zeroPoint
                       << " the codes do not fit in " << elementType;
  // Integer dot products take centered codes as signed bytes.
  if (!symmetric && largest - zeroPoint > 127)
    return emitError() << "code - zero_point must be at most 127, but reaches "
                       << largest - zeroPoint;
  return success();
}

/// Parses `name = value,` if the field is there.
template <typename T>
static ParseResult parseOptionalField(AsmParser &parser, StringRef name,
                                      T &value) {
  if (failed(parser.parseOptionalKeyword(name)))
    return success();
  if (parser.parseEqual())
    return failure();
  FailureOr<T> parsed = FieldParser<T>::parse(parser);
  if (failed(parsed))
    return failure();
  value = *parsed;
  return parser.parseComma();
}

SchemeAttr llm::detail::parseSchemeBody(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return {};
  if (word != "element") {
    SchemeAttr scheme = SchemeAttr::lookup(parser.getContext(), word);
    if (!scheme)
      parser.emitError(loc, "unknown scheme '")
          << word << "'; the schemes are "
          << llvm::join(SchemeAttr::getNames(), ", ");
    return scheme;
  }

  Type element, scale, offset, factor;
  int64_t group = 1, zeroPoint = 0, subgroup = 0;
  if (parser.parseEqual() || parser.parseType(element) || parser.parseComma() ||
      parseOptionalField(parser, "group", group) ||
      parseOptionalField(parser, "scale", scale) ||
      parseOptionalField(parser, "zero_point", zeroPoint) ||
      parseOptionalField(parser, "offset", offset) ||
      parseOptionalField(parser, "subgroup", subgroup) ||
      parseOptionalField(parser, "factor", factor) ||
      parser.parseKeyword("rule") || parser.parseEqual())
    return {};
  FailureOr<QuantRule> rule = FieldParser<QuantRule>::parse(parser);
  if (failed(rule))
    return {};
  return parser.getChecked<SchemeAttr>(loc, parser.getContext(), element, group,
                                       scale, zeroPoint, *rule, offset,
                                       subgroup, factor);
}

void llm::detail::printSchemeBody(AsmPrinter &printer, SchemeAttr scheme) {
  if (StringRef name = scheme.getName(); !name.empty()) {
    printer << name;
    return;
  }
  printer << "element = " << scheme.getElementType();
  if (scheme.isCoded())
    printer << ", group = " << scheme.getGroupSize()
            << ", scale = " << scheme.getScaleType();
  if (scheme.hasOffsets())
    printer << ", offset = " << scheme.getOffsetType();
  else if (scheme.isInteger())
    printer << ", zero_point = " << scheme.getZeroPoint();
  if (scheme.getSubgroupSize())
    printer << ", subgroup = " << scheme.getSubgroupSize()
            << ", factor = " << scheme.getFactorType();
  printer << ", rule = " << stringifyQuantRule(scheme.getRule());
}

Attribute SchemeAttr::parse(AsmParser &parser, Type) {
  if (parser.parseLess())
    return {};
  SchemeAttr scheme = parseSchemeBody(parser);
  return !scheme || parser.parseGreater() ? Attribute() : scheme;
}

void SchemeAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printSchemeBody(printer, *this);
  printer << '>';
}
