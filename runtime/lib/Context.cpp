//===- Context.cpp - Runs generated code ----------------------------------===//

#include "Context.h"

#include "Error.h"
#include "Host.h"
#include "Tensor.h"

#include <utility>

namespace llm::runtime {

static void checkArguments(const Function &function,
                           std::span<const LlmTensor> inputs,
                           size_t outputCount) {
  if (inputs.size() != function.inputs.size() ||
      outputCount != function.outputs.size())
    fail(LLM_INVALID_ARGUMENT, "'", function.name, "' has ",
         function.inputs.size(), " input(s) and ", function.outputs.size(),
         " output(s), not ", inputs.size(), " and ", outputCount);
  for (size_t index = 0; index < inputs.size(); ++index)
    if (!hasType(inputs[index], function.inputs[index]))
      fail(LLM_INVALID_ARGUMENT, "input ", index, " of '", function.name,
           "' must be ", describe(function.inputs[index]), ", not ",
           describe(inputs[index]));
}

Context &Context::from(const LlmServices *services) {
  return const_cast<Context &>(static_cast<const Context &>(*services));
}

void Context::checkInterrupt() const {
  if (auto [callback, user] = interrupt; callback && callback(user))
    runtime::fail(LLM_INTERRUPTED, "the call was interrupted");
}

template <typename Service>
auto Context::serve(Service service) {
  try {
    return service();
  } catch (...) {
    failure = std::current_exception();
  }
  std::longjmp(exit, 1);
}

template <auto method, typename Result, typename... Arguments>
Result Context::serveOnDevice(const LlmServices *self, Arguments... arguments) {
  return from(self).serve([=] {
    if (!from(self).device)
      runtime::fail(
          LLM_BAD_BUNDLE,
          "the bundle's code uses a device and its manifest has none");
    return std::invoke(method, from(self).device, arguments...);
  });
}

Context::Context(const Bundle &bundle, LlmContextOptions options)
    : LlmServices{},
      threads(options.threads ? options.threads : countUsableCores()),
      bundle(bundle) {
  parallelFor = [](const LlmServices *self, LlmTask task, void *closure,
                   int64_t count) {
    from(self).serve([=] { from(self).checkInterrupt(); });
    from(self).threads.parallelFor(task, closure, count);
  };
  allocate = [](const LlmServices *self, int64_t bytes) {
    return from(self).serve([=] {
      // A small kernel has no parallel loop, but it has a result.
      from(self).checkInterrupt();
      return from(self).memory.allocate(bytes);
    });
  };
  release = [](const LlmServices *self, void *block) {
    if (Device::isAddress(block))
      from(self).device->release(block);
    else
      from(self).memory.release(block);
  };
  fail = [](const LlmServices *self, const char *message) {
    from(self).serve([=] { runtime::fail(LLM_EXECUTION_FAILED, message); });
  };
  weights = bundle.getWeights();
  variant = bundle.getVariant();
  if (bundle.getDevice())
    device = std::make_unique<DeviceContext>(*bundle.getDevice());
  allocateOnDevice = serveOnDevice<&DeviceContext::allocate>;
  copy = serveOnDevice<&DeviceContext::copy>;
  clear = serveOnDevice<&DeviceContext::clear>;
  launch = serveOnDevice<&DeviceContext::launch>;
}

void Context::setProfiler(LlmProfiler receiver, void *user) {
  profiler.reset();
  mark = nullptr;
  if (!receiver)
    return;
  profiler.emplace(bundle.getSites(), receiver, user);
  mark = [](const LlmServices *self, int64_t site, int64_t rows, int64_t keys) {
    from(self).serve([=] {
      if (from(self).device)
        from(self).device->finish();
      from(self).profiler->mark(site, rows, keys);
    });
  };
}

void Context::enter(LlmEntry entry) {
  if (setjmp(exit) == 0)
    entry(this, inputBuffers.data(), outputBuffers.data());
}

void Context::call(const Function &function, std::span<const LlmTensor> inputs,
                   std::span<LlmTensor> outputs,
                   const std::function<void()> &then) {
  checkArguments(function, inputs, outputs.size());
  checkInterrupt();
  memory.releaseAll();
  if (device)
    device->beginCall();
  std::exception_ptr error;
  try {
    run(function, inputs, outputs);
    if (then)
      then();
  } catch (...) {
    error = std::current_exception();
  }
  if (device)
    device->finish();
  if (error)
    std::rethrow_exception(error);
}

const void *Context::download(const void *address, int64_t bytes) {
  void *copy = memory.allocate(bytes);
  device->copy(copy, address, bytes);
  return copy;
}

void Context::run(const Function &function, std::span<const LlmTensor> inputs,
                  std::span<LlmTensor> outputs) {
  inputBuffers.clear();
  for (const LlmTensor &input : inputs)
    inputBuffers.push_back(input.buffer);
  outputBuffers.assign(outputs.size(), LlmBuffer{});
  if (profiler)
    profiler->beginCall();
  enter(function.entry);
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
  if (profiler) {
    if (device)
      device->finish();
    profiler->endCall(function, inputs);
  }

  for (size_t index = 0; index < outputs.size(); ++index) {
    const LlmTensor &type = function.outputs[index];
    outputs[index] = {type.dtype, type.rank, outputBuffers[index]};
    if (!hasType(outputs[index], type))
      runtime::fail(LLM_BAD_BUNDLE, "output ", index, " of '", function.name,
                    "' is ", describe(outputs[index]),
                    " and the manifest says ", describe(type));
  }
}

} // namespace llm::runtime
