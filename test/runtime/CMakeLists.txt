# pytest runs this on compiled bundles.
add_executable(llm-session-script SessionScript.cpp)
set_target_properties(llm-session-script PROPERTIES EXCLUDE_FROM_ALL FALSE
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
target_compile_options(llm-session-script PRIVATE -O0)
target_link_libraries(llm-session-script PRIVATE LLMRuntime)

find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND)
  add_custom_target(check-llm-runtime
    COMMAND ${CMAKE_COMMAND} -E echo "check-llm-runtime needs GoogleTest"
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

add_library(LLMMockModel MODULE MockModel.c)
target_include_directories(LLMMockModel PRIVATE ../../runtime/include)

add_executable(llm-runtime-tests
  BundleTest.cpp
  MemoryPoolTest.cpp
  MockBundle.cpp
  SamplerTest.cpp
  SessionTest.cpp
  ThreadPoolTest.cpp)
if(LLM_RUNTIME_OPENCL)
  target_sources(llm-runtime-tests PRIVATE DeviceTest.cpp)
endif()
find_path(CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(CUDA_INCLUDE_DIR)
  target_sources(llm-runtime-tests PRIVATE CudaHeaderTest.cpp)
  target_include_directories(llm-runtime-tests SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()
target_include_directories(llm-runtime-tests PRIVATE ../../runtime/lib)
target_compile_definitions(llm-runtime-tests PRIVATE
  MOCK_LIBRARY="$<TARGET_FILE:LLMMockModel>")
# Optimizing GoogleTest's macros takes far longer than the tests run.
target_compile_options(llm-runtime-tests PRIVATE -O0)
target_link_libraries(llm-runtime-tests PRIVATE LLMRuntime GTest::gtest_main)
add_dependencies(llm-runtime-tests LLMMockModel)

add_custom_target(check-llm-runtime
  COMMAND llm-runtime-tests --gtest_brief=1
  USES_TERMINAL)
