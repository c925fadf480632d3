# Only the readers are compiled again, with sanitizers and coverage. Their
# objects take the place of the same ones in libLLMRuntime.a.
find_package(nlohmann_json 3.11 REQUIRED)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
  -fno-sanitize=vptr)

set(compiler_readers Files.cpp GGUF.cpp GGUFTypes.cpp PackedTensors.cpp
  TensorFile.cpp)
list(TRANSFORM compiler_readers PREPEND ${PROJECT_SOURCE_DIR}/lib/Support/)
add_library(LLMFuzzedCompiler OBJECT EXCLUDE_FROM_ALL ${compiler_readers})
llm_dialect_compile_options(LLMFuzzedCompiler)

set(runtime_readers Device/DeviceCode.cpp Json.cpp Manifest.cpp Mapping.cpp
  Tensor.cpp Weights.cpp)
list(TRANSFORM runtime_readers PREPEND ${PROJECT_SOURCE_DIR}/runtime/lib/)
add_library(LLMFuzzedRuntime OBJECT EXCLUDE_FROM_ALL ${runtime_readers}
  ${PROJECT_SOURCE_DIR}/tools/llm-run/Npy.cpp)
target_include_directories(LLMFuzzedRuntime PUBLIC
  ${PROJECT_SOURCE_DIR}/runtime/lib ${PROJECT_SOURCE_DIR}/tools/llm-run)
target_link_libraries(LLMFuzzedRuntime PUBLIC LLMRuntime
  nlohmann_json::nlohmann_json)

foreach(target LLMFuzzedCompiler LLMFuzzedRuntime)
  # Optimizing instrumented code takes longer than the tests fuzz it.
  target_compile_options(${target} PRIVATE ${sanitizers} -O0 -gline-tables-only
    -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  # clang-tidy should see each source once.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
# Coverage of the JSON library would draw the fuzzer away from the readers.
set_source_files_properties(${PROJECT_SOURCE_DIR}/runtime/lib/Json.cpp
  PROPERTIES COMPILE_OPTIONS "-fno-sanitize=fuzzer;-O1")

add_executable(llm-fuzz EXCLUDE_FROM_ALL
  CompilerReaders.cpp
  Fuzzer.cpp
  RuntimeReaders.cpp)
target_compile_options(llm-fuzz PRIVATE -Wall -O0)
target_link_options(llm-fuzz PRIVATE ${sanitizers})
target_link_libraries(llm-fuzz PRIVATE LLMFuzzedCompiler LLMFuzzedRuntime MLIR
  LLVM)
