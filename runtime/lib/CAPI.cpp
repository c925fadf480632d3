//===- CAPI.cpp - The C interface -----------------------------------------===//

#include "llm/runtime.h"

#include "Device/Discovery.h"
#include "Error.h"
#include "Sampler.h"
#include "Session.h"

using namespace llm::runtime;

struct LlmBundle : Bundle {
  using Bundle::Bundle;
};
struct LlmContext : Context {
  using Context::Context;
};
struct LlmLease {
  MemoryPool::Lease memory;
};
struct LlmSession : Session {
  using Session::Session;
};
struct LlmSampler : Sampler {
  using Sampler::Sampler;
};

namespace {

thread_local std::string lastError, lastJson;

template <typename Action>
LlmStatus guard(Action action) {
  try {
    action();
    return LLM_OK;
  } catch (const Error &error) {
    lastError = error.what();
    return error.status;
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
    return LLM_OUT_OF_MEMORY;
  } catch (const std::exception &error) {
    lastError = error.what();
    return LLM_EXECUTION_FAILED;
  }
}

template <typename T>
std::span<T> makeSpan(T *data, int64_t count, int64_t min = 0) {
  if (count < min || count > INT32_MAX)
    fail(LLM_INVALID_ARGUMENT, "a count must be from ", min, " to ", INT32_MAX,
         ", not ", count);
  return {data, static_cast<size_t>(count)};
}

DeviceContext &getDevice(const Context &context) {
  if (!context.getDevice())
    fail(LLM_INVALID_ARGUMENT, "the bundle runs on no GPU to measure");
  return *context.getDevice();
}

} // namespace

const char *llmGetLastError() { return lastError.c_str(); }

LlmStatus llmListDevices(const char **json) {
  return guard([&] { *json = (lastJson = listDevices()).c_str(); });
}

LlmStatus llmBundleLoad(const char *folder, LlmBundleOptions options,
                        LlmBundle **bundle) {
  return guard([&] { *bundle = new LlmBundle(folder, options); });
}

LlmStatus llmBundleLoadLinked(const char *folder, const LlmCode *code,
                              LlmBundleOptions options, LlmBundle **bundle) {
  return guard([&] { *bundle = new LlmBundle(folder, options, code); });
}

void llmBundleDestroy(LlmBundle *bundle) { delete bundle; }

LlmStatus llmBundleGetSignature(const LlmBundle *bundle, const char *function,
                                LlmSignature *signature) {
  return guard([&] {
    const Function &found = bundle->getFunction(function);
    *signature = {found.inputs.data(), std::ssize(found.inputs),
                  found.outputs.data(), std::ssize(found.outputs)};
  });
}

const char *llmBundleGetVariant(const LlmBundle *bundle) {
  return bundle->getVariantName().c_str();
}

LlmStatus llmBundleGetModelInfo(const LlmBundle *bundle, LlmModelInfo *info) {
  return guard([&] {
    const Model &model = bundle->getModel();
    *info = {model.vocabSize, model.maxSeqLen, model.endTokens.data(),
             std::ssize(model.endTokens)};
  });
}

LlmStatus llmContextCreate(const LlmBundle *bundle, LlmContextOptions options,
                           LlmContext **context) {
  return guard([&] { *context = new LlmContext(*bundle, options); });
}

void llmContextDestroy(LlmContext *context) { delete context; }

int32_t llmContextGetThreads(const LlmContext *context) {
  return context->getThreads();
}

LlmStatus llmContextGetDeviceReport(const LlmContext *context,
                                    const char **json) {
  return guard([&] {
    lastJson = context->getDevice() ? context->getDevice()->report() : "null";
    *json = lastJson.c_str();
  });
}

LlmStatus llmContextMeasureDeviceBandwidth(LlmContext *context, double *rate) {
  return guard([&] { *rate = getDevice(*context).measureBandwidth(); });
}

LlmStatus llmContextSetProfiler(LlmContext *context, LlmProfiler profiler,
                                void *user) {
  return guard([&] { context->setProfiler(profiler, user); });
}

LlmStatus llmContextCall(LlmContext *context, const char *function,
                         const LlmTensor *inputs, int64_t inputCount,
                         LlmTensor *outputs, int64_t outputCount) {
  return guard([&] {
    context->call(context->getBundle().getFunction(function),
                  makeSpan(inputs, inputCount), makeSpan(outputs, outputCount));
  });
}

LlmStatus llmContextLeaseOutput(LlmContext *context, const void *data,
                                LlmLease **lease) {
  return guard([&] {
    MemoryPool::Lease memory = context->leaseOutput(data);
    *lease = memory ? new LlmLease{std::move(memory)} : nullptr;
  });
}

void llmLeaseDestroy(LlmLease *lease) { delete lease; }

void llmContextSetInterrupt(LlmContext *context, LlmInterruptCallback callback,
                            void *user) {
  context->setInterrupt(callback, user);
}

LlmStatus llmContextTimeKernels(LlmContext *context, const char *function,
                                const LlmTensor *inputs, int64_t inputCount,
                                LlmTensor *outputs, int64_t outputCount,
                                int32_t rounds, double *seconds) {
  return guard([&] {
    constexpr int32_t maxRounds = 10000;
    if (rounds < 1 || rounds > maxRounds)
      fail(LLM_INVALID_ARGUMENT, "kernels are timed in 1 to ", maxRounds,
           " rounds, not ", rounds);
    *seconds = getDevice(*context).time(
        [&] {
          context->call(context->getBundle().getFunction(function),
                        makeSpan(inputs, inputCount),
                        makeSpan(outputs, outputCount));
        },
        rounds);
  });
}

LlmStatus llmSessionCreate(LlmContext *context, LlmSessionOptions options,
                           LlmSession **session) {
  return guard([&] { *session = new LlmSession(*context, options); });
}

void llmSessionDestroy(LlmSession *session) { delete session; }

LlmStatus llmSessionAppend(LlmSession *session, const LlmAppend *appends,
                           int64_t appendCount, LlmLogitsCallback callback,
                           void *user) {
  return guard(
      [&] { session->append(makeSpan(appends, appendCount), callback, user); });
}

LlmStatus llmSequenceCreate(LlmSession *session, LlmSequence *sequence) {
  return guard([&] { *sequence = session->create(); });
}

LlmStatus llmSequenceFork(LlmSession *session, LlmSequence parent,
                          LlmSequence *child) {
  return guard([&] { *child = session->fork(parent); });
}

LlmStatus llmSequenceTruncate(LlmSession *session, LlmSequence sequence,
                              int64_t length) {
  return guard([&] { session->truncate(sequence, length); });
}

LlmStatus llmSequencePad(LlmSession *session, LlmSequence sequence,
                         int64_t length) {
  return guard([&] { session->pad(sequence, length); });
}

LlmStatus llmSequenceGetLength(const LlmSession *session, LlmSequence sequence,
                               int64_t *length) {
  return guard([&] { *length = session->getLength(sequence); });
}

LlmStatus llmSequenceDestroy(LlmSession *session, LlmSequence sequence) {
  return guard([&] { session->destroy(sequence); });
}

LlmStatus llmSamplerCreate(LlmSamplerOptions options, LlmSampler **sampler) {
  return guard([&] { *sampler = new LlmSampler(options); });
}

void llmSamplerDestroy(LlmSampler *sampler) { delete sampler; }

LlmStatus llmSamplerSample(LlmSampler *sampler, const float *logits,
                           int64_t count, int32_t *token) {
  return guard(
      [&] { *token = sampler->sample(makeSpan(logits, count, /*min=*/1)); });
}

LlmStatus llmSessionSample(LlmSession *session, const LlmAppend *appends,
                           int64_t appendCount, LlmSampler *sampler,
                           int32_t *tokens) {
  return guard([&] {
    session->sample(makeSpan(appends, appendCount), *sampler, tokens);
  });
}
