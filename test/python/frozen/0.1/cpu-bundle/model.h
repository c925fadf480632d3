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
extern "C" const LlmCode llm_code_755a772bd07e96df;
#else
extern const LlmCode llm_code_755a772bd07e96df;
#endif

static const LlmCode *const LLM_CODE_NAME = &llm_code_755a772bd07e96df;

#undef LLM_CODE_NAME
