/* Generated with model.o, and good only for that file.
 *
 * Link model.o and give llmModelCode to llmBundleLoadLinked. For another name,
 * as a second model needs, define LLM_CODE_NAME before including this file.
 */

#include "llm/abi.h"

#ifndef LLM_CODE_NAME
#define LLM_CODE_NAME llmModelCode
#endif

#ifdef __cplusplus
extern "C" const LlmCode llm_code_17dc789121d10407;
#else
extern const LlmCode llm_code_17dc789121d10407;
#endif

static const LlmCode *const LLM_CODE_NAME = &llm_code_17dc789121d10407;

#undef LLM_CODE_NAME
