find_package(CLI11 REQUIRED)

add_executable(llm-run
  CallFunction.cpp
  llm-run.cpp
  Npy.cpp
  OutputFile.cpp
  Profile.cpp
  RunModel.cpp
  Tokens.cpp)
set_target_properties(llm-run PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
target_link_libraries(llm-run PRIVATE LLMRuntime CLI11::CLI11
  nlohmann_json::nlohmann_json)
# Optimizing the option parser and JSON would take longer than building the rest.
set_source_files_properties(llm-run.cpp Profile.cpp PROPERTIES
  COMPILE_OPTIONS -O0)

install(TARGETS llm-run EXPORT LLMDialectTargets)
