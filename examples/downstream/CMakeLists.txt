cmake_minimum_required(VERSION 3.21)
# LLVM's package needs C as well.
project(Downstream LANGUAGES C CXX)

find_package(LLMDialect 0.1 REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# TableGen takes its search path from the directory.
include_directories(SYSTEM
  ${LLMDialect_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})
set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Downstream)
mlir_tablegen(Patterns.inc -gen-rewriters)
add_public_tablegen_target(DownstreamIncGen)

add_executable(downstream-opt downstream-opt.cpp)
add_dependencies(downstream-opt DownstreamIncGen)
target_link_libraries(downstream-opt PRIVATE LLMDialect::LLMPipelines)

# The tests run the installed llm-translate and llm-run, and need NumPy.
find_package(Python3 REQUIRED)
find_program(LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
add_custom_target(check-downstream
  COMMAND ${LIT} -sv ${PROJECT_SOURCE_DIR}/test
    -Dbuild=${PROJECT_BINARY_DIR}
    -Dllm_tools=$<TARGET_FILE_DIR:LLMDialect::llm-translate>
    -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}
    -Dpython=${Python3_EXECUTABLE}
  USES_TERMINAL)
add_dependencies(check-downstream downstream-opt)
