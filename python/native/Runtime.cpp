//===- Runtime.cpp - The module llm_dialect._runtime ----------------------===//

#include "Runtime.h"

using namespace llm::python;

NB_MODULE(_runtime, module) {
  // Daemon threads and saved tracebacks keep objects to the process's end.
  nb::set_leak_warnings(false);
  nb::class_<Context>(module, "Context")
      .def("__init__", [](Context *self, const nb::bytes &folder,
                          int32_t threads, const std::string &gpu) {
        LlmBundleOptions options{};
        options.gpu = gpu.empty() ? nullptr : gpu.c_str();
        new (self) Context(folder.c_str(), options, {threads});
      });
  bindFunctions(module);
  bindSessions(module);
}
