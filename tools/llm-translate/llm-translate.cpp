//===- llm-translate.cpp - Into and out of MLIR ---------------------------===//

#include "LLMDialect/Bundle/Bundle.h"
#include "LLMDialect/Import/Import.h"
#include "LLMDialect/Pipelines/Pipelines.h"
#include "LLMDialect/Support/Files.h"
#include "LLMDialect/Target/Device.h"
#include "LLMDialect/Target/Machine.h"
#include "LLMDialect/Target/Platform.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace mlir;
using namespace mlir::llm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace cl = llvm::cl;

namespace {
enum class Action {
  ImportModel,
  EmitBundle,
  EmitLLVM,
  EmitObject,
  EmitSPIRV,
  EmitMSL,
  EmitOpenCL,
  EmitPTX,
  DescribeHost
};
} // namespace

static cl::OptionCategory category("Options");
static cl::opt<Action> action(
    cl::cat(category), cl::desc("What to do:"),
    cl::values(
        clEnumValN(Action::ImportModel, "import-model",
                   "Describe a model's folder or GGUF file as MLIR"),
        clEnumValN(Action::EmitBundle, "emit-bundle",
                   "Write lowered MLIR as a bundle"),
        clEnumValN(Action::EmitLLVM, "emit-llvm",
                   "Write lowered MLIR as optimized LLVM IR"),
        clEnumValN(Action::EmitObject, "emit-object",
                   "Write lowered MLIR as an object file"),
        clEnumValN(Action::EmitSPIRV, "emit-spirv",
                   "Write each GPU program as SPIR-V, into a folder"),
        clEnumValN(Action::EmitMSL, "emit-msl",
                   "Write each GPU program as Metal source, into a folder"),
        clEnumValN(Action::EmitOpenCL, "emit-opencl",
                   "Write each GPU program as OpenCL C, into a folder"),
        clEnumValN(Action::EmitPTX, "emit-ptx",
                   "Write each GPU program as PTX, into a folder"),
        clEnumValN(Action::DescribeHost, "describe-host",
                   "Print this machine and the options' values as JSON")));
static cl::opt<std::string> input(cl::Positional, cl::desc("<input>"),
                                  cl::init("-"), cl::cat(category));
static cl::opt<std::string> output("o", cl::desc("Where to write"),
                                   cl::value_desc("path"), cl::init("-"),
                                   cl::cat(category));
static cl::opt<int64_t>
    maxSeqLen("max-seq-len", cl::cat(category),
              cl::desc("The longest sequence of an imported model"));
static cl::opt<bool> noWeights("no-weights", cl::cat(category),
                               cl::desc("Read no weights"));
static cl::opt<bool> progress(
    "progress", cl::cat(category),
    cl::desc("Print 'progress DONE TOTAL' as a bundle's weights are written"));

static Error describeHost(MLIRContext &context, raw_ostream &stream) {
  Expected<MachineAttr> machine = getProcessMachine(&context);
  if (!machine)
    return machine.takeError();
  namespace json = llvm::json;
  json::Value host =
      json::Object{{"triple", machine->getTriple()},
                   {"cpu", machine->getCpu()},
                   {"features", json::Array(getFeatureNames(*machine))},
                   {"targets", json::Array(getTargetNames())},
                   {"devices", json::Array(getDeviceNames())},
                   {"schemes", json::Array(SchemeAttr::getNames())}};
  stream << host << "\n";
  return Error::success();
}

static Error printModel(MLIRContext &context, raw_ostream &stream) {
  if (input == "-")
    return createStringError("--import-model needs a model's folder");
  ImportOptions options;
  options.withWeights = !noWeights;
  if (maxSeqLen.getNumOccurrences())
    options.maxSeqLen = maxSeqLen;
  OwningOpRef<ModuleOp> module;
  if (Error error = importModel(&context, input, options).moveInto(module))
    return error;
  module->print(stream, OpPrintingFlags().enableDebugInfo());
  return Error::success();
}

static Error emit(MLIRContext &context, llvm::SourceMgr &sources) {
  if (action == Action::EmitBundle && output == "-")
    return createStringError("--emit-bundle needs a folder, as -o BUNDLE");
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(input);
  if (!buffer)
    return makeFileError(input, buffer.getError().message());
  sources.AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return makeFileError(input, "the input is not valid MLIR");

  if (action == Action::EmitSPIRV)
    return emitPrograms(*module, DeviceLanguage::SPIRV, output);
  if (action == Action::EmitMSL)
    return emitPrograms(*module, DeviceLanguage::Metal, output);
  if (action == Action::EmitOpenCL)
    return emitPrograms(*module, DeviceLanguage::OpenCL, output);
  if (action == Action::EmitPTX)
    return emitPrograms(*module, DeviceLanguage::PTX, output);
  if (action != Action::EmitBundle)
    return writeFile(output, [&](raw_ostream &stream) {
      return (action == Action::EmitLLVM ? emitLLVM : emitObject)(*module,
                                                                  stream);
    });
  BundleOptions options;
  options.withWeights = !noWeights;
  if (progress)
    options.progress = [](uint64_t done, uint64_t total) {
      (llvm::outs() << "progress " << done << " " << total << "\n").flush();
    };
  // Linking resets the command line's options, so `output` is copied.
  return emitBundle(*module, std::string(output), options);
}

static Error run() {
  if (action.getNumOccurrences() != 1)
    return createStringError("give one action, such as --import-model or "
                             "--emit-bundle; --help lists them");
  if (maxSeqLen.getNumOccurrences() && action != Action::ImportModel)
    return createStringError("--max-seq-len applies only to --import-model");
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadDialect<LLMDialect>();
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);

  if (action == Action::DescribeHost)
    return writeFile(output, [&](raw_ostream &stream) {
      return describeHost(context, stream);
    });
  if (action == Action::ImportModel)
    return writeFile(output, [&](raw_ostream &stream) {
      return printModel(context, stream);
    });
  return emit(context, sources);
}

static void report(StringRef message) {
  llvm::WithColor::error(llvm::errs(), "llm-translate") << message << "\n";
}

int main(int argc, char **argv) {
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(
      argc, argv,
      "Imports models into the llm dialect, and emits lowered code\n");
  // Past `ulimit -f` a write should fail, as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    report(reason);
    std::_Exit(1);
  });
  if (Error error = run()) {
    report(toString(std::move(error)));
    return 1;
  }
  return 0;
}
