//===- DumpIR.cpp - The IR after each stage, as files ---------------------===//

#include "LLMDialect/Pipelines/DumpIR.h"

#include "LLMDialect/Support/Files.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::llm;

namespace {
/// MLIR's own file tree has a file for each function after a nested pass, and
/// those cannot be compiled further. The pass manager serializes these hooks.
class Dumper : public PassInstrumentation {
public:
  explicit Dumper(StringRef folder) : folder(folder) {}

  void runBeforePass(Pass *pass, Operation *op) override {
    if (!op->getParentOp() && !written)
      dump(pass, op, "input");
  }

  void runAfterPass(Pass *pass, Operation *op) override {
    // What runs nested passes has no name of its own.
    StringRef name = pass->getArgument();
    if (op->getParentOp()) {
      if (nested.empty())
        nested = name;
      return;
    }
    ++position;
    if (written != OperationFingerPrint(op))
      dump(pass, op, name.empty() ? nested : name);
    nested = {};
  }

private:
  void dump(Pass *pass, Operation *op, StringRef name) {
    written.emplace(op);
    std::string path = joinPath(
        folder, llvm::formatv("{0:d2}-{1}.mlir", position, name).str());
    auto print = [&](raw_ostream &stream) {
      op->print(stream, OpPrintingFlags().enableDebugInfo());
      return llvm::Error::success();
    };
    std::error_code code = llvm::sys::fs::create_directories(folder);
    if (llvm::Error error = code ? makeFileError(folder, code.message())
                                 : writeFile(path, print)) {
      emitError(UnknownLoc::get(op->getContext()), "cannot write a dump: ")
          << toString(std::move(error));
      signalPassFailure(pass);
    }
  }

  std::string folder;
  std::optional<OperationFingerPrint> written;
  int position = 0;
  /// The first pass that ran within the current one.
  StringRef nested;
};
} // namespace

void llm::dumpIRToFolder(PassManager &pm, StringRef folder) {
  pm.addInstrumentation(std::make_unique<Dumper>(folder));
}
