//===- CodeTable.cpp - The one symbol that a bundle exports ---------------===//

#include "CodeTable.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

static std::string hashCode(const Module &module) {
  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
  return toHex(BLAKE3::hash<8>(arrayRefFromStringRef(bitcode)),
               /*LowerCase=*/true);
}

std::string mlir::llm::exportCodeTable(Module &module) {
  std::string symbol = "llm_code_" + hashCode(module);
  IRBuilder<> b(module.getContext());
  auto define = [&](Constant *value, GlobalValue::LinkageTypes linkage,
                    StringRef name) {
    return new GlobalVariable(module, value->getType(), /*isConstant=*/true,
                              linkage, value, name);
  };
  auto defineString = [&](StringRef text) {
    return b.CreateGlobalString(text, "llm.name", /*AddressSpace=*/0, &module);
  };

  auto *rowType = StructType::get(b.getPtrTy(), b.getPtrTy());
  SmallVector<Constant *> rows;
  for (Function &function : module) {
    if (function.isDeclaration() ||
        !function.getName().starts_with("llm_entry_"))
      continue;
    function.setLinkage(GlobalValue::InternalLinkage);
    rows.push_back(ConstantStruct::get(
        rowType, {defineString(function.getName()), &function}));
  }
  Constant *symbols =
      define(ConstantArray::get(ArrayType::get(rowType, rows.size()), rows),
             GlobalValue::PrivateLinkage, "llm.symbols");
  // Models that differ only in their weights have the same code, and share it.
  define(ConstantStruct::getAnon(
             {defineString(symbol), symbols, b.getInt64(rows.size())}),
         GlobalValue::WeakODRLinkage, symbol);
  return symbol;
}

void mlir::llm::printCodeHeader(StringRef symbol, raw_ostream &stream) {
  stream << formatv(R"(/* Generated with model.o, and good only for that file.
 *
 * Link model.o and give llmModelCode to llmBundleLoadLinked. For another name,
 * as a second model needs, define LLM_CODE_NAME before including this file.
 */

#include "llm/abi.h"

#ifndef LLM_CODE_NAME
#define LLM_CODE_NAME llmModelCode
#endif

#ifdef __cplusplus
extern "C" const LlmCode {0};
#else
extern const LlmCode {0};
#endif

static const LlmCode *const LLM_CODE_NAME = &{0};

#undef LLM_CODE_NAME
)",
                    symbol);
}
