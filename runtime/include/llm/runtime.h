//===- runtime.h - Loads and runs compiled bundles ----------------*- C -*-===//

#ifndef LLM_RUNTIME_H
#define LLM_RUNTIME_H

// docs/runtime.md is the manual. A bundle may be shared between threads; every
// other object is for one thread at a time, and a session counts as a use of
// its context. Destroy sessions before their context and contexts before their
// bundle. Pointers must not be null unless a comment allows it.

#include "llm/abi.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum LlmStatus {
  LLM_OK = 0,
  LLM_INVALID_ARGUMENT,
  /// The bundle is missing, damaged, too new or for another machine.
  LLM_BAD_BUNDLE,
  LLM_OUT_OF_MEMORY,
  /// The tokens do not fit the cache or the model's max_seq_len.
  LLM_CACHE_FULL,
  /// The generated code failed or gave unusable results.
  LLM_EXECUTION_FAILED,
  /// No device of this machine meets the bundle's needs.
  LLM_NO_DEVICE,
  /// The GPU was reset or removed. Destroy the bundle and all that uses it.
  LLM_DEVICE_LOST,
  /// The context's interrupt callback ended the call.
  LLM_INTERRUPTED,
} LlmStatus;

/// The message of the last call on this thread that did not return LLM_OK.
const char *llmGetLastError(void);

//===----------------------------------------------------------------------===//
// Arrays
//===----------------------------------------------------------------------===//

typedef enum LlmDType {
  LLM_F16,
  LLM_BF16,
  LLM_F32,
  LLM_F64,
  LLM_I1,
  LLM_I8,
  LLM_I16,
  LLM_I32,
  LLM_I64,
  LLM_F8E4M3FN,
  LLM_F8E5M2,
  LLM_F8E4M3FNUZ,
  LLM_F8E5M2FNUZ,
  LLM_F8E8M0FNU,
  /// These take the low half of a byte each.
  LLM_F4E2M1FN,
  LLM_I4,
} LlmDType;

/// The type's name in manifests, such as "bf16".
const char *llmDTypeGetName(LlmDType dtype);
int64_t llmDTypeGetBytes(LlmDType dtype);

/// A dense row-major array that does not own its data.
typedef struct LlmTensor {
  LlmDType dtype;
  int32_t rank;
  LlmBuffer buffer;
} LlmTensor;

//===----------------------------------------------------------------------===//
// Bundles: code and weights
//===----------------------------------------------------------------------===//

typedef struct LlmBundle LlmBundle;

typedef struct LlmBundleOptions {
  /// Makes up small weights instead of reading them, for benchmarks.
  bool randomWeights;
  /// A device's index or a part of its name, or null. The default is the
  /// variable LLM_DIALECT_GPU, or else the best device that runs the bundle.
  const char *gpu;
  /// The most device memory to use. The default is all.
  int64_t gpuMemoryBytes;
  /// Passes over the programs that use cooperative matrices.
  bool noMatrices;
} LlmBundleOptions;

/// The arrays have no data, and -1 stands for a size known only at run time.
typedef struct LlmSignature {
  const LlmTensor *inputs;
  int64_t inputCount;
  const LlmTensor *outputs;
  int64_t outputCount;
} LlmSignature;

typedef struct LlmModelInfo {
  int64_t vocabSize;
  int64_t maxSeqLen;
  const int32_t *endTokens;
  int64_t endTokenCount;
} LlmModelInfo;

/// Describes this machine's GPUs. The JSON is valid until this thread next
/// asks for some.
LlmStatus llmListDevices(const char **json);

/// In every options struct, zero selects a field's default.
LlmStatus llmBundleLoad(const char *folder, LlmBundleOptions options,
                        LlmBundle **bundle);
/// For a program that has the bundle's model.o linked in, and `code` from its
/// model.h. The folder need not hold these two or the library.
LlmStatus llmBundleLoadLinked(const char *folder, const LlmCode *code,
                              LlmBundleOptions options, LlmBundle **bundle);
void llmBundleDestroy(LlmBundle *bundle);

/// What these two return lives as long as the bundle.
LlmStatus llmBundleGetSignature(const LlmBundle *bundle, const char *function,
                                LlmSignature *signature);
LlmStatus llmBundleGetModelInfo(const LlmBundle *bundle, LlmModelInfo *info);
/// The name of the variant of its code that runs on this CPU, such as
/// "baseline" or "dotprod". It lives as long as the bundle.
const char *llmBundleGetVariant(const LlmBundle *bundle);

//===----------------------------------------------------------------------===//
// Contexts: threads and scratch memory
//===----------------------------------------------------------------------===//

typedef struct LlmContext LlmContext;

typedef struct LlmContextOptions {
  /// Counts the caller. The default is the cores that the process may use.
  int32_t threads;
} LlmContextOptions;

LlmStatus llmContextCreate(const LlmBundle *bundle, LlmContextOptions options,
                           LlmContext **context);
void llmContextDestroy(LlmContext *context);
int32_t llmContextGetThreads(const LlmContext *context);
/// Says what the context has done on which GPU, as JSON that lives as that of
/// `llmListDevices` does. It is `null` for a bundle without a device.
LlmStatus llmContextGetDeviceReport(const LlmContext *context,
                                    const char **json);
/// The bytes a second that a large copy on the GPU reads and writes.
LlmStatus llmContextMeasureDeviceBandwidth(LlmContext *context, double *rate);

/// One run of a kernel, or a whole call of a function.
typedef struct LlmProfileEvent {
  /// The kernel or the function.
  const char *name;
  /// The kernel's ops, and the layer or line that runs it. Null for a call.
  const char *ops, *location;
  /// `start` counts from when the profiler was set.
  double start, seconds;
  /// Usually the number of tokens.
  int64_t rows;
  /// The bytes that the kernel must read and write, and its multiply-adds.
  double bytes, macs;
} LlmProfileEvent;

/// After each call that succeeds, receives the call and then its kernels. It
/// must not use the context or its sessions.
typedef void (*LlmProfiler)(void *user, const LlmProfileEvent *event);
/// A null `profiler` ends profiling. On a GPU, a profiled call waits before and
/// after each kernel.
LlmStatus llmContextSetProfiler(LlmContext *context, LlmProfiler profiler,
                                void *user);

/// Checks `inputs` against the signature and runs the function. The outputs
/// are valid until the context next runs code, so copy one to use it as an
/// input. They may point into the inputs.
LlmStatus llmContextCall(LlmContext *context, const char *function,
                         const LlmTensor *inputs, int64_t inputCount,
                         LlmTensor *outputs, int64_t outputCount);
/// As `llmContextCall`. Then repeats the call's work on the GPU `rounds` times,
/// without uploads and downloads, and gives the median time.
LlmStatus llmContextTimeKernels(LlmContext *context, const char *function,
                                const LlmTensor *inputs, int64_t inputCount,
                                LlmTensor *outputs, int64_t outputCount,
                                int32_t rounds, double *seconds);

typedef struct LlmLease LlmLease;

/// Keeps the output at `data` valid until the lease is destroyed, which any
/// thread may do, even after the context's end. Gives null if the output has a
/// lease already, or is not a whole allocation of the last call.
LlmStatus llmContextLeaseOutput(LlmContext *context, const void *data,
                                LlmLease **lease);
void llmLeaseDestroy(LlmLease *lease);

/// Asked on the calling thread before each call of generated code and each of
/// its parallel loops. If it returns true, the call ends with LLM_INTERRUPTED.
/// It must not use the context or its sessions.
typedef bool (*LlmInterruptCallback)(void *user);
/// `callback` may be null.
void llmContextSetInterrupt(LlmContext *context, LlmInterruptCallback callback,
                            void *user);

//===----------------------------------------------------------------------===//
// Sessions: a model's cache and the sequences in it
//===----------------------------------------------------------------------===//

typedef struct LlmSession LlmSession;
typedef int32_t LlmSequence;

typedef struct LlmSessionOptions {
  /// The capacity that all sequences share. The default is max_seq_len.
  int64_t cacheTokens;
  /// The most tokens in one call of the model. The default is 512.
  int64_t chunkTokens;
} LlmSessionOptions;

/// Tokens for the end of one sequence.
typedef struct LlmAppend {
  LlmSequence sequence;
  const int32_t *tokens;
  int64_t tokenCount;
  /// How many of the last tokens need logits.
  int64_t logitCount;
} LlmAppend;

/// Receives, in order, the vocabSize logits of `appends[append].tokens[token]`.
/// It must not use the context or its sessions. The last row that it receives
/// stays valid until the context next runs code, if it is the last token's.
typedef void (*LlmLogitsCallback)(void *user, int64_t append, int64_t token,
                                  const float *logits);

LlmStatus llmSessionCreate(LlmContext *context, LlmSessionOptions options,
                           LlmSession **session);
void llmSessionDestroy(LlmSession *session);

/// Runs the model on a ragged batch, in which a sequence occurs at most once.
/// On any error every sequence stays as it was. `callback` may be null.
LlmStatus llmSessionAppend(LlmSession *session, const LlmAppend *appends,
                           int64_t appendCount, LlmLogitsCallback callback,
                           void *user);

LlmStatus llmSequenceCreate(LlmSession *session, LlmSequence *sequence);
/// The child shares the parent's pages until one of them writes to a page.
LlmStatus llmSequenceFork(LlmSession *session, LlmSequence parent,
                          LlmSequence *child);
/// Rolls the sequence back to its first `length` tokens. A recurrent model
/// then runs up to a page of them again, at the next append.
LlmStatus llmSequenceTruncate(LlmSession *session, LlmSequence sequence,
                              int64_t length);
/// For benchmarks: makes a sequence that is not empty `length` tokens long by
/// repeating its first page, without running the model.
LlmStatus llmSequencePad(LlmSession *session, LlmSequence sequence,
                         int64_t length);
LlmStatus llmSequenceGetLength(const LlmSession *session, LlmSequence sequence,
                               int64_t *length);
/// Frees the sequence's pages. A later sequence may get the same number.
LlmStatus llmSequenceDestroy(LlmSession *session, LlmSequence sequence);

//===----------------------------------------------------------------------===//
// Sampling
//===----------------------------------------------------------------------===//

typedef struct LlmSampler LlmSampler;

/// Temperature, top-k and top-p apply in this order. Ties go to the lower id.
typedef struct LlmSamplerOptions {
  /// 0 takes the most likely token.
  float temperature;
  /// Keeps this many of the most likely tokens. The default is all.
  int64_t topK;
  /// Keeps the fewest tokens that reach this probability. The default is 1.
  float topP;
  uint64_t seed;
  /// Ids from this one up are never chosen. The default is no limit.
  int64_t vocabLimit;
} LlmSamplerOptions;

LlmStatus llmSamplerCreate(LlmSamplerOptions options, LlmSampler **sampler);
void llmSamplerDestroy(LlmSampler *sampler);

/// The same logits and options give the same tokens on every platform.
LlmStatus llmSamplerSample(LlmSampler *sampler, const float *logits,
                           int64_t count, int32_t *token);
/// As `llmSessionAppend`, but writes to `tokens`, in order, what the sampler
/// chooses from each row of logits. A CUDA bundle does that on its GPU.
LlmStatus llmSessionSample(LlmSession *session, const LlmAppend *appends,
                           int64_t appendCount, LlmSampler *sampler,
                           int32_t *tokens);

#ifdef __cplusplus
}
#endif

#endif // LLM_RUNTIME_H
