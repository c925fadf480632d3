//===- two_models.c - Two bundles linked into one program -----------------===//
//
// Prints the logits that each model gives after a fixed prompt.
// docs/embedding.md says how to build it.
//
//===----------------------------------------------------------------------===//

#include "llm/runtime.h"

#define LLM_CODE_NAME firstCode
#include "first/model.h"
#define LLM_CODE_NAME secondCode
#include "second/model.h"

#include <stdio.h>
#include <stdlib.h>

static void check(LlmStatus status) {
  if (status == LLM_OK)
    return;
  fprintf(stderr, "error: %s\n", llmGetLastError());
  exit(1);
}

static void print(void *user, int64_t append, int64_t token,
                  const float *logits) {
  const LlmModelInfo *info = user;
  for (int64_t id = 0; id < info->vocabSize; ++id)
    printf("%.9g ", logits[id]);
  puts("");
}

static void run(const LlmBundle *bundle) {
  static const int32_t prompt[] = {5, 17, 2};
  LlmModelInfo info;
  LlmContext *context;
  LlmSession *session;
  LlmAppend append = {.tokens = prompt, .tokenCount = 3, .logitCount = 1};
  check(llmBundleGetModelInfo(bundle, &info));
  check(llmContextCreate(bundle, (LlmContextOptions){0}, &context));
  check(llmSessionCreate(context, (LlmSessionOptions){0}, &session));
  check(llmSequenceCreate(session, &append.sequence));
  check(llmSessionAppend(session, &append, 1, print, &info));
  llmSessionDestroy(session);
  llmContextDestroy(context);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: two_models FIRST_BUNDLE SECOND_BUNDLE\n", stderr);
    return 2;
  }
  LlmBundle *first, *second;
  check(llmBundleLoadLinked(argv[1], firstCode, (LlmBundleOptions){0}, &first));
  check(
      llmBundleLoadLinked(argv[2], secondCode, (LlmBundleOptions){0}, &second));
  run(first);
  run(second);
  llmBundleDestroy(first);
  llmBundleDestroy(second);
  return 0;
}
