# How the compiler's libraries and tools are built.

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include(CheckLinkerFlag)

check_linker_flag(CXX -fuse-ld=lld LLM_DIALECT_HAVE_LLD)
if(LLM_DIALECT_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()

# Gives `target` the flags that every user of the precompiled header must share.
function(llm_dialect_compile_options target)
  target_include_directories(${target} SYSTEM PUBLIC
    "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS}>"
    "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>"
    $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # The compiler spends its time in libMLIR, libLLVM and generated code, so
  # more than -O1 would only slow the build.
  target_compile_options(${target} PRIVATE -Wall -fPIC -fno-exceptions
    -fvisibility-inlines-hidden $<$<CONFIG:Release>:-O1>
    $<$<NOT:$<BOOL:${LLVM_ENABLE_RTTI}>>:-fno-rtti>)
  # CMake would give executables -fPIE, which the header was not compiled with.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(LLMDialectPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
llm_dialect_compile_options(LLMDialectPrecompiled)
target_precompile_headers(LLMDialectPrecompiled PRIVATE
  <mlir/Dialect/Affine/IR/AffineOps.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Bufferization/IR/Bufferization.h>
  <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/MemRef/IR/MemRef.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>)

# Makes `target` a part of the compiler. Only the shared MLIR and LLVM are
# linked: their archives would duplicate TypeIDs and break the plugin.
function(llm_dialect_target target)
  llm_dialect_compile_options(${target})
  target_precompile_headers(${target} REUSE_FROM LLMDialectPrecompiled)
  target_link_libraries(${target} PUBLIC ${ARGN} MLIR LLVM)
  add_dependencies(${target} LLMDialectIncGen)
endfunction()

# llm_dialect_library(<name> <sources>... LINK <libraries>...)
function(llm_dialect_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  llm_dialect_target(${name} ${ARG_LINK})
  install(TARGETS ${name} EXPORT LLMDialectTargets)
endfunction()
