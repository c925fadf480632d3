//===- Metal.cpp - From SPIR-V to Metal source ----------------------------===//

#include "LLMDialect/Target/DeviceCode.h"

#ifdef LLM_DIALECT_HAVE_SPIRV_CROSS
#include "llvm/ADT/ScopeExit.h"

#include <cstring>
#include <spirv_cross_c.h>
#endif

using namespace mlir;
using llvm::createStringError;
using llvm::Expected;

#ifdef LLM_DIALECT_HAVE_SPIRV_CROSS

/// The first version with subgroup reductions on both iOS and macOS.
static constexpr unsigned kMetalVersion = SPVC_MAKE_MSL_VERSION(2, 3, 0);
static constexpr int64_t kMetalBuffers = 31;

static bool setOptions(spvc_compiler compiler) {
  spvc_compiler_options options = nullptr;
  return !spvc_compiler_create_compiler_options(compiler, &options) &&
         !spvc_compiler_options_set_uint(
             options, SPVC_COMPILER_OPTION_MSL_VERSION, kMetalVersion) &&
         !spvc_compiler_install_compiler_options(compiler, options);
}

static bool bind(spvc_compiler compiler, unsigned set, unsigned binding,
                 unsigned buffer) {
  spvc_msl_resource_binding resource;
  spvc_msl_resource_binding_init(&resource);
  resource.stage = SpvExecutionModelGLCompute;
  resource.desc_set = set;
  resource.binding = binding;
  resource.msl_buffer = buffer;
  return !spvc_compiler_msl_add_resource_binding(compiler, &resource);
}

Expected<std::string> llm::translateToMetal(StringRef spirv, int64_t bindings) {
  if (bindings >= kMetalBuffers)
    return createStringError("with its constants it needs " +
                             Twine(bindings + 1) + " buffers, but Metal has " +
                             Twine(kMetalBuffers));
  SmallVector<SpvId, 0> words(spirv.size() / sizeof(SpvId));
  std::memcpy(words.data(), spirv.data(), words.size_in_bytes());

  spvc_context context = nullptr;
  if (spvc_context_create(&context))
    return createStringError("SPIRV-Cross cannot start");
  llvm::scope_exit destroy([&] { spvc_context_destroy(context); });
  spvc_parsed_ir ir = nullptr;
  spvc_compiler compiler = nullptr;
  const char *source = nullptr;
  if (spvc_context_parse_spirv(context, words.data(), words.size(), &ir) ||
      spvc_context_create_compiler(context, SPVC_BACKEND_MSL, ir,
                                   SPVC_CAPTURE_MODE_TAKE_OWNERSHIP,
                                   &compiler) ||
      !setOptions(compiler) ||
      !llvm::all_of(llvm::seq<unsigned>(bindings),
                    [&](unsigned i) { return bind(compiler, 0, i, i); }) ||
      !bind(compiler, SPVC_MSL_PUSH_CONSTANT_DESC_SET,
            SPVC_MSL_PUSH_CONSTANT_BINDING, bindings) ||
      spvc_compiler_compile(compiler, &source))
    return createStringError(Twine("SPIRV-Cross cannot write it as Metal: ") +
                             spvc_context_get_last_error_string(context));
  return source;
}

#else

Expected<std::string> llm::translateToMetal(StringRef, int64_t) {
  return createStringError("Metal source needs SPIRV-Cross, which this "
                           "compiler was built without");
}

#endif
