//===- Compiler.h - Owners of MLIR's objects --------------------*- C++ -*-===//

#ifndef LLM_PYTHON_COMPILER_H
#define LLM_PYTHON_COMPILER_H

#include "Support.h"
#include "mlir-c/Diagnostics.h"
#include "mlir-c/IR.h"

#include <memory>

namespace llm::python {

inline MlirStringRef toRef(std::string_view text) {
  return {text.data(), text.size()};
}

inline MlirStringRef toRef(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

/// What a printing function of the C API prints.
template <typename Print, typename... Arguments>
std::string print(Print function, Arguments... arguments) {
  std::string text;
  auto append = [](MlirStringRef part, void *text) {
    static_cast<std::string *>(text)->append(part.data, part.length);
  };
  function(arguments..., append, &text);
  return text;
}

/// An MLIR context that collects its diagnostics.
class IRContext {
public:
  IRContext();
  IRContext(const IRContext &) = delete;
  ~IRContext() { mlirContextDestroy(context); }

  MlirContext get() const {
    worker.checkIdle();
    return context;
  }

  /// Gives each diagnostic as (severity, location, message), and forgets it.
  nb::list takeDiagnostics();

  Worker worker;

private:
  struct Diagnostic {
    const char *severity;
    std::string location, message;
  };

  void record(MlirDiagnostic diagnostic);

  MlirContext context;
  std::vector<Diagnostic> diagnostics;
};

/// The diagnostics say why, and Python's side raises them.
inline void require(bool succeeded) {
  if (!succeeded)
    raiseError("the compiler failed");
}

struct Module {
  Module(std::shared_ptr<IRContext> context, MlirModule module)
      : context(std::move(context)), module(module) {
    require(!mlirModuleIsNull(module));
  }
  Module(Module &&other) noexcept
      : context(std::move(other.context)), module(other.module) {}
  ~Module() {
    if (context)
      mlirModuleDestroy(module);
  }

  MlirOperation getOperation() const {
    context->worker.checkIdle();
    return mlirModuleGetOperation(module);
  }
  Module clone() const {
    return {context,
            mlirModuleFromOperation(mlirOperationClone(getOperation()))};
  }

  std::shared_ptr<IRContext> context;
  MlirModule module;
};

void bindBuilder(nb::module_ &module);

} // namespace llm::python

#endif // LLM_PYTHON_COMPILER_H
