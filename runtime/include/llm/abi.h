//===- abi.h - Contract between generated code and the runtime --*- C -*-===//
//
// Generated code is freestanding: it reaches threads, memory and weights only
// through LlmServices. lib/Target/CPU/LinkRuntime.cpp emits code against these
// layouts, and a change to them is a change of the bundle format version.
//
//===----------------------------------------------------------------------===//

#ifndef LLM_ABI_H
#define LLM_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { LLM_MAX_RANK = 8 };

/// A dense row-major array. A scalar has rank 0, and an i1 takes one byte.
typedef struct LlmBuffer {
  void *data;
  int64_t shape[LLM_MAX_RANK];
} LlmBuffer;

/// Runs the tasks in [begin, end). Needs up to 512 KiB of stack.
typedef void (*LlmTask)(void *closure, int64_t begin, int64_t end);

/// Some bytes of a device's memory. A device address is opaque, and
/// is good only for arithmetic and for the services below.
typedef struct LlmRange {
  void *address;
  int64_t bytes;
} LlmRange;

/// Generated code calls these on the thread that entered it, never from a task.
typedef struct LlmServices {
  /// Runs each task in [0, count) once, on any threads, and waits for all.
  /// Neighbouring tasks read neighbouring memory. `count` may be 0.
  void (*parallelFor)(const struct LlmServices *self, LlmTask task,
                      void *closure, int64_t count);
  /// Returns memory aligned to 64 bytes, or fails as `fail` does. What is not
  /// released belongs to the runtime once the entry point has ended.
  void *(*allocate)(const struct LlmServices *self, int64_t bytes);
  void (*release)(const struct LlmServices *self, void *memory);
  /// Abandons the call and does not return.
  void (*fail)(const struct LlmServices *self, const char *message);
  /// The manifest's weights, in order, each aligned to 64 bytes.
  const void *const *weights;

  // The next four are for bundles with a device. It then holds the weights and
  // the model function's caches; all other inputs and outputs are the host's.
  // Device work is queued, and takes effect in order.

  /// As `allocate`. `release` may follow while queued work still uses it.
  void *(*allocateOnDevice)(const struct LlmServices *self, int64_t bytes);
  /// One or both sides are the device's. The host's side may be reused, or
  /// read, on return, so a copy to the host waits for the queue.
  void (*copy)(const struct LlmServices *self, void *to, const void *from,
               int64_t bytes);
  /// Zeroes a whole allocation on the device.
  void (*clear)(const struct LlmServices *self, void *to, int64_t bytes);
  /// The manifest says how many buffers and scalars `program` takes. A buffer
  /// starts at a multiple of 16 bytes, may be empty, and may be read up to the
  /// next such multiple. `groups` may be 0, or more than the device's limit.
  void (*launch)(const struct LlmServices *self, int64_t program,
                 int64_t groups, const LlmRange *buffers,
                 const int32_t *scalars);

  /// The position, among the manifest's variants, of the code to run. Tasks
  /// read it too.
  int64_t variant;

  /// Null unless the call is profiled. Says that the kernel of one of the
  /// manifest's sites starts, over `rows` rows and at most `keys` keys of each
  /// sequence. The site -1 says that the kernel has ended.
  void (*mark)(const struct LlmServices *self, int64_t site, int64_t rows,
               int64_t keys);
} LlmServices;

/// The caller has checked `inputs` against the manifest. Each output points
/// into an input, a weight, the library or memory from `allocate`.
typedef void (*LlmEntry)(const LlmServices *services, const LlmBuffer *inputs,
                         LlmBuffer *outputs);

typedef struct LlmSymbol {
  const char *name;
  LlmEntry entry;
} LlmSymbol;

/// The one symbol that a bundle exports. lib/Bundle/CodeTable.cpp emits it.
typedef struct LlmCode {
  /// The name of that symbol, which is the manifest's `code`.
  const char *name;
  const LlmSymbol *symbols;
  int64_t symbolCount;
} LlmCode;

#ifdef __cplusplus
}
#endif

#endif // LLM_ABI_H
