# The extension modules of llm_dialect, and the install component `wheel`.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
if(SKBUILD)
  set(required REQUIRED)
endif()
find_package(Python 3.11 ${required} COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(nanobind 3.1 ${required} CONFIG QUIET
    HINTS ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "No Python with headers and nanobind was found: "
    "`llmc run` and the Python API will not work")
  return()
endif()

# Only the second one loads MLIR and LLVM.
nanobind_add_module(_runtime NB_DOMAIN llm_dialect NB_SUPPRESS_WARNINGS
  native/Functions.cpp
  native/Runtime.cpp
  native/Sessions.cpp)
target_link_libraries(_runtime PRIVATE LLMRuntime)
nanobind_add_module(_compiler NB_DOMAIN llm_dialect NB_SUPPRESS_WARNINGS
  native/Builder.cpp
  native/Compiler.cpp)
target_link_libraries(_compiler PRIVATE LLMCAPI)

add_custom_target(llm-python)
add_dependencies(llm-python _runtime _compiler)
foreach(module _runtime _compiler)
  target_compile_options(${module} PRIVATE -Wall)
  set_target_properties(${module} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/llm_dialect)
endforeach()
# Another extension's copy of volk, say, must not take the place of ours.
if(NOT APPLE)
  target_link_options(_runtime PRIVATE LINKER:--exclude-libs,ALL)
endif()
# clang-tidy checks the project's own code.
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

include(wheel/Install.cmake)
