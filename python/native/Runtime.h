//===- Runtime.h - Owners of the runtime's objects --------------*- C++ -*-===//

#ifndef LLM_PYTHON_RUNTIME_H
#define LLM_PYTHON_RUNTIME_H

#include "Support.h"
#include "llm/runtime.h"

#include <nanobind/ndarray.h>

#include <memory>

namespace llm::python {

inline void check(LlmStatus status) {
  if (status != LLM_OK)
    raiseError(llmGetLastError(),
               status == LLM_CACHE_FULL ? "CacheFullError" : "Error");
}

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;

/// Calls a function of the C API that gives a new object last.
template <typename T, typename Create, typename... Arguments>
Owner<T> create(Create function, void (*destroy)(T *), Arguments... arguments) {
  T *object = nullptr;
  LlmStatus status = LLM_OK;
  {
    WithoutGIL release;
    status = function(arguments..., &object);
  }
  check(status);
  return {object, destroy};
}

/// A loaded bundle and the threads that run it.
struct Context {
  Context(const char *folder, LlmBundleOptions bundleOptions,
          LlmContextOptions options)
      : bundle(create(llmBundleLoad, llmBundleDestroy, folder, bundleOptions)),
        context(create(llmContextCreate, llmContextDestroy, bundle.get(),
                       options)) {
    llmContextSetInterrupt(context.get(), Worker::poll, &worker);
  }

  /// Runs `work`, which gives a status, as the context's only user.
  template <typename Work>
  void run(Work work) {
    LlmStatus status = LLM_OK;
    worker.run([&] { status = work(); });
    check(status);
  }

  Owner<LlmBundle> bundle;
  Owner<LlmContext> context;
  Worker worker;
};

/// Host memory that lives as long as the arrays that name `owner`.
struct Allocation {
  explicit Allocation(size_t bytes)
      : data(operator new(bytes)),
        owner(data, [](void *memory) noexcept { operator delete(memory); }) {}

  void *data;
  nb::capsule owner;
};

void bindFunctions(nb::module_ &module);
void bindSessions(nb::module_ &module);

} // namespace llm::python

#endif // LLM_PYTHON_RUNTIME_H
