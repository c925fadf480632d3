#include "Driver/Driver.h"

#include <mutex>
#include <utility>

using namespace fakecuda;

Driver &fakecuda::getDriver() {
  // Never destroyed, since its users' destructors may run later.
  static Driver &driver = *new Driver;
  return driver;
}

std::vector<int> &fakecuda::getContextStack() {
  static thread_local std::vector<int> &stack = *new std::vector<int>;
  return stack;
}

Handle Driver::add(std::unique_ptr<Object> object) {
  objects[++lastHandle] = std::move(object);
  return lastHandle;
}

void Driver::forbidCapture() {
  for (auto &[handle, object] : objects) {
    auto *stream = dynamic_cast<Stream *>(object.get());
    if (stream && stream->capture &&
        stream->capture->thread == std::this_thread::get_id()) {
      stream->capture->invalidated = true;
      fail(Result::CaptureUnsupported, "this thread is capturing a stream");
    }
  }
}

void Driver::drainAll() {
  for (auto &[handle, object] : objects)
    if (auto *stream = dynamic_cast<Stream *>(object.get()))
      stream->drain();
}

void fakecuda::report(const std::string &message) {
  std::fprintf(stderr, "fake libcuda: %s\n", message.c_str());
}

void fakecuda::require(bool condition, const char *message) {
  if (!condition)
    fail(Result::InvalidValue, "%s", message);
}

static std::string &getDetails() {
  static std::string &details = *new std::string;
  return details;
}

void fakecuda::note(const std::string &detail) { getDetails() += " " + detail; }

static void checkNeeds(Driver &driver, Needs needs) {
  if (needs == Needs::Nothing)
    return;
  if (!driver.initialized)
    fail(Result::NotInitialized, "cuInit has not succeeded");
  if (needs == Needs::Init)
    return;
  if (getContextStack().empty() || !driver.retains[getContextStack().back()])
    fail(Result::InvalidContext, "no live context is current");
  if (needs == Needs::Context && driver.fault != Result::Success)
    throw Error{driver.fault, ""};
}

Result fakecuda::call(const char *name, Needs needs,
                      const std::function<void(Driver &)> &body,
                      const std::function<void(Driver &)> &always) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  Driver &driver = getDriver();
  Settings &settings = driver.settings;
  Result result = Result::Success;
  try {
    checkNeeds(driver, needs);
    if (always)
      always(driver);
    if (settings.failingCall == name && --settings.failingCount == 0)
      throw Error{settings.failure, ""};
    body(driver);
  } catch (const Error &error) {
    result = error.result;
    if (!error.message.empty())
      report(name + (": " + error.message));
  }
  std::string details = std::exchange(getDetails(), "");
  if (settings.log) {
    std::fprintf(settings.log, "%s%s -> %d\n", name, details.c_str(),
                 int(result));
    std::fflush(settings.log);
  }
  return result;
}
