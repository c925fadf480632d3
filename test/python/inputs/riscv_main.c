//===- riscv_main.c - Calls a bundle on riscv64 without a C library -------===//
//
// Standard input is an f32[ROWS, COLUMNS] and then the bundle's one weight. The
// result, of the same shape, goes to standard output.
//
//===----------------------------------------------------------------------===//

#include "model.h"

enum { Read = 63, Write = 64, Exit = 93, ArrayBytes = ROWS * COLUMNS * 4 };

static long callSystem(long number, long first, void *data, long bytes) {
  register long a0 __asm__("a0") = first;
  register void *a1 __asm__("a1") = data;
  register long a2 __asm__("a2") = bytes;
  register long a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}

static void runTasks(const LlmServices *self, LlmTask task, void *closure,
                     int64_t count) {
  if (count > 0)
    task(closure, 0, count);
}

static void *allocate(const LlmServices *self, int64_t bytes) {
  static _Alignas(64) char arena[1 << 24];
  static int64_t used;
  void *memory = arena + used;
  used += (bytes + 63) / 64 * 64;
  return memory;
}

static void release(const LlmServices *self, void *memory) {}

static void fail(const LlmServices *self, const char *message) {
  callSystem(Exit, 1, 0, 0);
}

void start(void) {
  static _Alignas(64) char data[1 << 20];
  static const void *const weights[] = {data + ArrayBytes};
  static const LlmServices services = {runTasks, allocate, release, fail,
                                       weights};
  static LlmBuffer input = {data, {ROWS, COLUMNS}}, output;
  callSystem(Read, 0, data, sizeof(data));
  llmModelCode->symbols[0].entry(&services, &input, &output);
  callSystem(Write, 1, output.data, ArrayBytes);
  callSystem(Exit, 0, 0, 0);
}
