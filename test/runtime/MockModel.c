//===- MockModel.c - Stands in for generated code -------------------------===//

#include "MockModel.h"

#include "llm/abi.h"

typedef struct Scaling {
  const float *x, *weight;
  float *y;
} Scaling;

static void scaleRows(void *closure, int64_t begin, int64_t end) {
  const Scaling *scaling = closure;
  for (int64_t i = begin * 4; i < end * 4; ++i)
    scaling->y[i] = scaling->x[i] * scaling->weight[i % 4];
}

/// f32[?, 4] -> f32[?, 4]: multiplies each row by the weight.
static void scale(const LlmServices *services, const LlmBuffer *inputs,
                  LlmBuffer *outputs) {
  int64_t rows = inputs[0].shape[0];
  Scaling scaling = {inputs[0].data, services->weights[0],
                     services->allocate(services, rows * 16)};
  services->parallelFor(services, scaleRows, &scaling, rows);
  outputs[0] = (LlmBuffer){scaling.y, {rows, 4}};
}

/// i64[] -> i8[?]: allocates that many bytes.
static void grab(const LlmServices *services, const LlmBuffer *inputs,
                 LlmBuffer *outputs) {
  int64_t bytes = *(const int64_t *)inputs[0].data;
  outputs[0] = (LlmBuffer){services->allocate(services, bytes), {bytes}};
}

/// The slot of `position` in the sequence of token `t`.
static int32_t *getSlot(const LlmBuffer *inputs, int layer, int64_t t,
                        int32_t position) {
  const int32_t *rows = inputs[2].data, *table = inputs[3].data;
  int64_t page = table[rows[t] * inputs[3].shape[1] + position / MockPageSize];
  return (int32_t *)inputs[5 + layer].data + page * MockPageSize +
         position % MockPageSize;
}

/// A model of two layers, whose caches hold the token ids.
static void forward(const LlmServices *services, const LlmBuffer *inputs,
                    LlmBuffer *outputs) {
  static int64_t totalWanted;
  const int32_t *tokens = inputs[0].data, *positions = inputs[1].data,
                *wanted = inputs[4].data;
  int64_t tokenCount = inputs[0].shape[0], wantedCount = inputs[4].shape[0];
  totalWanted += wantedCount;

  for (int64_t t = 0; t < tokenCount; ++t) {
    for (int layer = 0; layer < 2; ++layer)
      *getSlot(inputs, layer, t, positions[t]) = tokens[t];
    if (tokens[t] == MockBadToken)
      services->fail(services, "the mock met its bad token");
  }

  float *logits = services->allocate(services, wantedCount * MockVocabSize * 4);
  for (int64_t w = 0; w < wantedCount; ++w) {
    float *row = logits + w * MockVocabSize;
    for (int layer = 0; layer < 2; ++layer) {
      int hash = 0;
      for (int32_t position = 0; position <= positions[wanted[w]]; ++position)
        hash = mockHash(hash, *getSlot(inputs, layer, wanted[w], position));
      row[MockHash0 + layer] = (float)hash;
    }
    row[MockCallTokens] = (float)tokenCount;
    row[MockTotalWanted] = (float)totalWanted;
  }
  outputs[0] = (LlmBuffer){logits, {wantedCount, MockVocabSize}};
  outputs[1] = inputs[5];
  outputs[2] = inputs[6];
}

static const LlmSymbol symbols[] = {
    {"scale", scale}, {"grab", grab}, {"forward", forward}};
const LlmCode mockCode = {"mockCode", symbols, 3};
