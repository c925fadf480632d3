//===- apfloat-convert.cpp - llvm::APFloat as an oracle -------------------===//
//
// apfloat-convert FROM TO reads codes of the MLIR type FROM, in decimal, and
// prints those of the nearest numbers of the type TO.
//
//===----------------------------------------------------------------------===//

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/BuiltinTypes.h"

#include <iostream>

using namespace mlir;

int main(int argc, char **argv) {
  if (argc != 3)
    return EXIT_FAILURE;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Type from = parseType(argv[1], &context);
  auto to = dyn_cast_if_present<FloatType>(parseType(argv[2], &context));
  if (!from || !to)
    return EXIT_FAILURE;

  std::ios::sync_with_stdio(false);
  for (uint64_t code = 0; std::cin >> code;) {
    APInt bits(from.getIntOrFloatBitWidth(), code);
    APFloat number(to.getFloatSemantics());
    if (auto source = dyn_cast<FloatType>(from)) {
      bool losesInfo = false;
      number = APFloat(source.getFloatSemantics(), bits);
      number.convert(to.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &losesInfo);
    } else {
      number.convertFromAPInt(bits, from.isSignlessInteger(),
                              APFloat::rmNearestTiesToEven);
    }
    // The NaN of E8M0 has no payload, so its bits would be those of infinity.
    if (number.isNaN() && APFloat::semanticsHasInf(number.getSemantics()))
      number = number.makeQuiet();
    llvm::outs() << number.bitcastToAPInt().getZExtValue() << '\n';
  }
  return EXIT_SUCCESS;
}
