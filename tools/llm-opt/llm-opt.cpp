//===- llm-opt.cpp - mlir-opt with the llm dialect and its passes ---------===//

#include "LLMDialect/Pipelines/DumpIR.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

static llvm::cl::opt<std::string>
    dumpFolder("dump-ir", llvm::cl::value_desc("folder"),
               llvm::cl::desc("Write the IR after each pass that changes it"));

/// MLIR's own driver would delete an existing output when a pass fails.
static llvm::Error run(StringRef inputPath, StringRef outputPath,
                       DialectRegistry &registry) {
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (!dumpFolder.empty())
    config.setPassPipelineSetupFn([plain = config](PassManager &pm) {
      llm::dumpIRToFolder(pm, dumpFolder);
      return plain.setupPassPipeline(pm);
    });
  bool onlyLists = config.shouldShowDialects() || config.shouldListPasses();
  std::string message;
  std::unique_ptr<llvm::MemoryBuffer> input =
      onlyLists ? llvm::MemoryBuffer::getMemBuffer("")
                : openInputFile(inputPath, &message);
  if (!input)
    return llvm::createStringError(message);
  return llvm::writeToOutput(
      outputPath, [&](raw_ostream &output) -> llvm::Error {
        if (failed(MlirOptMain(output, std::move(input), registry, config)))
          return llvm::createStringError("");
        return llvm::Error::success();
      });
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllPasses();
  llm::registerDialects(registry);
  llm::registerPasses();

  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Optimizer for the llm dialect\n", registry);
  llvm::Error error = run(input, output, registry);
  if (!error)
    return EXIT_SUCCESS;
  // A failed parse or pass has printed its own diagnostics.
  if (std::string message = llvm::toString(std::move(error)); !message.empty())
    llvm::WithColor::error(llvm::errs(), "llm-opt") << message << '\n';
  return EXIT_FAILURE;
}
