# What scripts/wheel gives scikit-build-core in place of the whole project: it
# installs from a finished build, and leaves that build's settings alone.
cmake_minimum_required(VERSION 3.20)
project(LLMDialectWheel LANGUAGES NONE)

add_custom_target(llm-wheel)
install(CODE "
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND [[${CMAKE_COMMAND}]] --install [[${LLM_DIALECT_BUILD}]]
      --component wheel --prefix \${CMAKE_INSTALL_PREFIX})"
  COMPONENT wheel)
