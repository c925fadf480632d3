find_package(LLD REQUIRED CONFIG HINTS ${LLVM_DIR}/../lld)

llm_dialect_library(LLMBundle
  Bundle.cpp
  Codegen.cpp
  CodeTable.cpp
  GGUFTokenizer.cpp
  Link.cpp
  Manifest.cpp
  MemoryFunctions.cpp
  Programs.cpp
  Quantizer.cpp
  SplitCode.cpp
  StagedFolder.cpp
  WeightProducer.cpp
  WeightSource.cpp
  WeightsFile.cpp
  LINK LLMNumerics LLMPipelines LLMSupport LLMTarget LLMTargetNVVM
    LLMTargetOpenCL LLMSPIRVCode)
target_include_directories(LLMBundle PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_include_directories(LLMBundle SYSTEM PRIVATE ${LLD_INCLUDE_DIRS})
# Every byte of a checkpoint goes through the loops of this file.
set_source_files_properties(WeightSource.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
target_link_libraries(LLMBundle PRIVATE lldELF lldMachO)
