//===- Compiler.cpp - The module llm_dialect._compiler --------------------===//

#include "Compiler.h"

#include "LLMDialect/CAPI/Compiler.h"

#include <nanobind/stl/shared_ptr.h>

#include <thread>

using namespace llm::python;

static std::string toString(MlirIdentifier identifier) {
  MlirStringRef text = mlirIdentifierStr(identifier);
  return {text.data, text.length};
}

/// "file:line:column", the name of a layer, or nothing.
static std::string describe(MlirLocation location) {
  if (mlirLocationIsAFileLineColRange(location))
    return toString(mlirLocationFileLineColRangeGetFilename(location)) + ":" +
           std::to_string(mlirLocationFileLineColRangeGetStartLine(location)) +
           ":" +
           std::to_string(mlirLocationFileLineColRangeGetStartColumn(location));
  if (mlirLocationIsAName(location))
    return toString(mlirLocationNameGetName(location));
  if (mlirLocationIsACallSite(location))
    return describe(mlirLocationCallSiteGetCallee(location));
  if (!mlirLocationIsAFused(location))
    return "";
  std::vector<MlirLocation> parts(mlirLocationFusedGetNumLocations(location));
  mlirLocationFusedGetLocations(location, parts.data());
  return parts.empty() ? "" : describe(parts.front());
}

IRContext::IRContext() : context(mlirLLMContextCreate()) {
  auto handle = [](MlirDiagnostic diagnostic, void *self) {
    static_cast<IRContext *>(self)->record(diagnostic);
    return mlirLogicalResultSuccess();
  };
  mlirContextAttachDiagnosticHandler(context, handle, this, nullptr);
}

void IRContext::record(MlirDiagnostic diagnostic) {
  // In the order of MlirDiagnosticSeverity.
  static constexpr const char *severities[] = {"error", "warning", "note",
                                               "remark"};
  diagnostics.push_back({severities[mlirDiagnosticGetSeverity(diagnostic)],
                         describe(mlirDiagnosticGetLocation(diagnostic)),
                         print(mlirDiagnosticPrint, diagnostic)});
  for (intptr_t note = 0; note < mlirDiagnosticGetNumNotes(diagnostic); ++note)
    record(mlirDiagnosticGetNote(diagnostic, note));
}

nb::list IRContext::takeDiagnostics() {
  worker.checkIdle();
  nb::list list;
  for (auto &[severity, location, message] : std::exchange(diagnostics, {}))
    list.append(nb::make_tuple(severity, decode(location), decode(message)));
  return list;
}

template <typename Create, typename... Arguments>
static Module createModule(const std::shared_ptr<IRContext> &context,
                           Create function, Arguments... arguments) {
  MlirContext handle = context->get();
  MlirModule module{};
  context->worker.run([&] { module = function(handle, arguments...); });
  return {context, module};
}

static Module runPipeline(const Module &source, const std::string &pipeline) {
  struct Run {
    Worker &worker;
    std::thread::id caller = std::this_thread::get_id();
  } run{source.context->worker};
  // Python handles no signals on the pass manager's own threads.
  auto interrupt = [](void *user) {
    auto &run = *static_cast<Run *>(user);
    return std::this_thread::get_id() == run.caller &&
           Worker::poll(&run.worker);
  };
  Module result = source.clone();
  MlirLogicalResult status{};
  run.worker.run([&] {
    status = mlirLLMModuleRunPipeline(result.module, toRef(pipeline), interrupt,
                                      &run);
  });
  require(mlirLogicalResultIsSuccess(status));
  return result;
}

static nb::str printText(const Module &self, bool locations) {
  MlirOperation op = self.getOperation();
  std::string text;
  self.context->worker.run([&] {
    MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
    mlirOpPrintingFlagsEnableDebugInfo(flags, locations, /*prettyForm=*/false);
    text = print(mlirOperationPrintWithFlags, op, flags);
    mlirOpPrintingFlagsDestroy(flags);
  });
  return decode(text);
}

static nb::bytes printBytecode(const Module &self) {
  MlirOperation op = self.getOperation();
  std::string bytes;
  self.context->worker.run(
      [&] { bytes = print(mlirOperationWriteBytecode, op); });
  return nb::bytes(bytes.data(), bytes.size());
}

NB_MODULE(_compiler, module) {
  // Daemon threads and saved tracebacks keep objects to the process's end.
  nb::set_leak_warnings(false);
  using Shared = const std::shared_ptr<IRContext> &;
  nb::class_<IRContext>(module, "Context")
      .def(nb::init<>())
      .def("take_diagnostics", &IRContext::takeDiagnostics)
      .def("parse",
           [](Shared self, const nb::bytes &source, const nb::bytes &name) {
             return createModule(self, mlirLLMModuleParse, toRef(source),
                                 toRef(name));
           })
      .def("import_model", [](Shared self, const nb::bytes &path,
                              int64_t maxSeqLen, bool withWeights) {
        return createModule(self, mlirLLMModuleImport, toRef(path), maxSeqLen,
                            withWeights);
      });
  nb::class_<Module>(module, "Module")
      .def("run", runPipeline)
      .def("text", printText)
      .def("bytecode", printBytecode);
  bindBuilder(module);
}
