//===- Support.h - What both extension modules need -------------*- C++ -*-===//

#ifndef LLM_PYTHON_SUPPORT_H
#define LLM_PYTHON_SUPPORT_H

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <string>
#include <unistd.h>
#include <utility>
#include <vector>

namespace nb = nanobind;

namespace llm::python {

/// Messages quote paths and files, which need not be UTF-8.
inline nb::str decode(std::string_view text) {
  PyObject *result =
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (!result)
    throw nb::python_error();
  return nb::steal<nb::str>(result);
}

/// Raises one of the exceptions of llm_dialect.support.
[[noreturn]] inline void raiseError(std::string_view message,
                                    const char *kind = "Error") {
  nb::object type = nb::module_::import_("llm_dialect.support").attr(kind);
  PyErr_SetObject(type.ptr(), decode(message).ptr());
  throw nb::python_error();
}

/// Releases the GIL for as long as it lives.
class WithoutGIL {
public:
  WithoutGIL() : state(PyEval_SaveThread()) {}
  WithoutGIL(const WithoutGIL &) = delete;
  ~WithoutGIL() { acquire(); }

  template <typename Action>
  void withGIL(Action action) {
    acquire();
    action();
    state = PyEval_SaveThread();
  }

private:
  /// An exiting Python before 3.14 unwinds a daemon thread that asks for the
  /// GIL, which would abort the process here. The thread waits for the end
  /// instead, as later versions make it do.
  [[gnu::noinline]] void acquire() const {
    struct Trap {
      ~Trap() {
        while (isUnwinding)
          pause();
      }
      bool isUnwinding = true;
    } trap;
    PyEval_RestoreThread(state);
    trap.isUnwinding = false;
  }

  PyThreadState *state;
};

/// Lets long native work on one object run beside other Python threads, and
/// lets Ctrl-C end it. Python's locks make other threads wait their turn.
class Worker {
public:
  /// Calls `work` without the GIL. Raises what a signal handler raised in it.
  template <typename Work>
  void run(Work work) {
    checkIdle();
    lastPoll = Clock::now();
    std::exception_ptr error;
    try {
      isBusy = true;
      WithoutGIL release;
      released = &release;
      work();
    } catch (...) {
      error = std::current_exception();
    }
    isBusy = false;
    if (interruption)
      error = std::exchange(interruption, nullptr);
    if (error)
      std::rethrow_exception(error);
  }

  /// A signal handler passes the lock that its own thread holds.
  void checkIdle() const {
    if (isBusy)
      raiseError("the object is in use by the call that a signal interrupted");
  }

  /// The interrupt callback of both C APIs. It runs Python's signal handlers.
  static bool poll(void *user) {
    auto &self = *static_cast<Worker *>(user);
    if (self.interruption || Clock::now() - self.lastPoll < pollInterval)
      return static_cast<bool>(self.interruption);
    self.released->withGIL([&] {
      if (PyErr_CheckSignals() != 0)
        self.interruption = std::make_exception_ptr(nb::python_error());
    });
    self.lastPoll = Clock::now();
    return static_cast<bool>(self.interruption);
  }

private:
  using Clock = std::chrono::steady_clock;
  /// Taking the GIL from a busy thread costs 5 ms.
  static constexpr std::chrono::milliseconds pollInterval{100};

  bool isBusy = false;
  WithoutGIL *released = nullptr;
  Clock::time_point lastPoll;
  std::exception_ptr interruption;
};

} // namespace llm::python

#endif // LLM_PYTHON_SUPPORT_H
