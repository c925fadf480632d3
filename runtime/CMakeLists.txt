# The runtime needs no LLVM, so this folder is also a project of its own.
cmake_minimum_required(VERSION 3.20)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  project(LLMRuntime LANGUAGES C CXX)
endif()

include(CMakeDependentOption)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-Wall -Wextra)

add_library(LLMRuntime STATIC
  lib/Bundle.cpp
  lib/CAPI.cpp
  lib/Context.cpp
  lib/CPUFeatures.cpp
  lib/CUDA/Adapter.cpp
  lib/CUDA/Batch.cpp
  lib/CUDA/Driver.cpp
  lib/CUDA/Library.cpp
  lib/CUDA/Queue.cpp
  lib/Device/Device.cpp
  lib/Device/DeviceCode.cpp
  lib/Device/DeviceContext.cpp
  lib/Device/Discovery.cpp
  lib/Host.cpp
  lib/Json.cpp
  lib/Manifest.cpp
  lib/Mapping.cpp
  lib/MemoryPool.cpp
  lib/PagedCache.cpp
  lib/Profiler.cpp
  lib/Sampler.cpp
  lib/Session.cpp
  lib/Tensor.cpp
  lib/ThreadPool.cpp
  lib/Weights.cpp)
set_target_properties(LLMRuntime PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(LLMRuntime PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(LLMRuntime PRIVATE lib)
target_link_libraries(LLMRuntime PRIVATE
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads
  ${CMAKE_DL_LIBS})
# Sampling rounds the same everywhere only if no FMA is formed.
set_source_files_properties(lib/Sampler.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-trapping-math")

# Drivers need only headers: they open the system's library at run time.
find_path(VOLK_INCLUDE_DIR volk.c)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
cmake_dependent_option(LLM_RUNTIME_VULKAN "Build the Vulkan driver" ON
  "VOLK_INCLUDE_DIR;VULKAN_INCLUDE_DIR" OFF)
message(STATUS "Vulkan driver: ${LLM_RUNTIME_VULKAN}")
if(LLM_RUNTIME_VULKAN)
  set(sources
    lib/Vulkan/Adapter.cpp
    lib/Vulkan/Driver.cpp
    lib/Vulkan/Loader.c
    lib/Vulkan/Pipeline.cpp
    lib/Vulkan/Queue.cpp)
  target_sources(LLMRuntime PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES
    COMPILE_OPTIONS -Wno-missing-field-initializers)
  target_include_directories(LLMRuntime SYSTEM PRIVATE
    ${VOLK_INCLUDE_DIR} ${VULKAN_INCLUDE_DIR})
  set_property(SOURCE lib/Device/Discovery.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS LLM_RUNTIME_VULKAN)
endif()

find_path(OPENCL_INCLUDE_DIR CL/cl.h)
cmake_dependent_option(LLM_RUNTIME_OPENCL "Build the OpenCL driver" ON
  OPENCL_INCLUDE_DIR OFF)
message(STATUS "OpenCL driver: ${LLM_RUNTIME_OPENCL}")
if(LLM_RUNTIME_OPENCL)
  target_sources(LLMRuntime PRIVATE
    lib/OpenCL/Adapter.cpp
    lib/OpenCL/Driver.cpp)
  target_include_directories(LLMRuntime SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  set_property(SOURCE lib/Device/Discovery.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS LLM_RUNTIME_OPENCL)
endif()

install(TARGETS LLMRuntime EXPORT LLMDialectTargets)
install(DIRECTORY include/llm TYPE INCLUDE)

option(LLM_RUNTIME_TOOLS "Build llm-run and the tests, which an app does not need" ON)
if(NOT LLM_RUNTIME_TOOLS)
  return()
endif()

add_subdirectory(../tools/llm-run llm-run)

# Without GoogleTest everything builds except check-llm-runtime.
add_subdirectory(../test/runtime test EXCLUDE_FROM_ALL)
