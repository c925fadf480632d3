llm_dialect_library(LLMTargetSPIRV
  Capabilities.cpp
  ConvertToSPIRV.cpp
  Interface.cpp
  Patterns.cpp
  LINK LLMNumerics LLMTarget)

# Apart from the passes, so that the plugin needs no library but MLIR.
llm_dialect_library(LLMSPIRVCode
  Metal.cpp
  Serialize.cpp
  LINK LLMTargetSPIRV)

# use_library(<source> <imported target> <definitions>...)
# Links by path, so that the installed package need not find the library again.
# One that is not the system's, such as that of scripts/check, is installed too.
function(use_library source library)
  get_target_property(file ${library} LOCATION)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    get_target_property(type ${library} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      install(IMPORTED_RUNTIME_ARTIFACTS ${library}
        DESTINATION ${LLM_DIALECT_CARRIED_LIBDIR})
    else()
      install(FILES ${file} DESTINATION ${LLM_DIALECT_CARRIED_LIBDIR})
    endif()
    set(installed $<INSTALL_PREFIX>/${LLM_DIALECT_CARRIED_LIBDIR}/${name})
    set(file $<BUILD_INTERFACE:${file}> $<INSTALL_INTERFACE:${installed}>)
  endif()
  target_link_libraries(LLMSPIRVCode PRIVATE ${file})
  set_source_files_properties(${source} PROPERTIES
    INCLUDE_DIRECTORIES $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>
    COMPILE_DEFINITIONS "${ARGN}")
endfunction()

find_package(SPIRV-Tools CONFIG QUIET)
if(SPIRV-Tools_FOUND)
  if(TARGET SPIRV-Tools-static)
    set(validator SPIRV-Tools-static)
  else()
    set(validator SPIRV-Tools)
  endif()
  get_target_property(headers ${validator} INTERFACE_INCLUDE_DIRECTORIES)
  file(STRINGS ${headers}/spirv-tools/libspirv.h matrices REGEX COOPERATIVE_MATRIX_USE)
  if(matrices)
    set(matrices 1)
  else()
    set(matrices 0)
    message(STATUS "SPIRV-Tools is older than 2023.4: programs with matrices will not be validated")
  endif()
  use_library(Serialize.cpp ${validator} LLM_DIALECT_HAVE_SPIRV_TOOLS
    LLM_DIALECT_VALIDATES_MATRICES=${matrices})
else()
  message(STATUS "SPIRV-Tools was not found: SPIR-V will not be validated")
endif()

find_package(spirv_cross_c_shared CONFIG QUIET)
if(spirv_cross_c_shared_FOUND)
  use_library(Metal.cpp spirv-cross-c-shared LLM_DIALECT_HAVE_SPIRV_CROSS)
else()
  message(STATUS "SPIRV-Cross was not found: the device 'metal' will be refused")
endif()
