# What a wheel holds besides the Python source.

set(modules _compiler _runtime)
set(tools llm-lsp-server llm-opt llm-run llm-translate)
add_custom_target(llm-wheel)
add_dependencies(llm-wheel ${modules} ${tools})

find_program(LLM_DIALECT_PATCHELF patchelf ${required})
foreach(kind modules tools)
  list(TRANSFORM ${kind} REPLACE ".+" "$<TARGET_FILE:\\0>")
endforeach()
install(CODE "
  set(modules [[${modules}]])
  set(tools [[${tools}]])
  set(patchelf [[${LLM_DIALECT_PATCHELF}]])
  include([[${CMAKE_CURRENT_LIST_DIR}/Gather.cmake]])"
  COMPONENT wheel EXCLUDE_FROM_ALL)
