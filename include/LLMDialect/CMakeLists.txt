include_directories(${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/IR)

set(LLVM_TARGET_DEFINITIONS IR/LLMOps.td)
mlir_tablegen(IR/LLMDialect.h.inc -gen-dialect-decls -dialect=llm)
mlir_tablegen(IR/LLMDialect.cpp.inc -gen-dialect-defs -dialect=llm)
mlir_tablegen(IR/LLMTypes.h.inc -gen-typedef-decls -typedefs-dialect=llm)
mlir_tablegen(IR/LLMTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=llm)
mlir_tablegen(IR/LLMOps.h.inc -gen-op-decls)
mlir_tablegen(IR/LLMOps.cpp.inc -gen-op-defs)

set(LLVM_TARGET_DEFINITIONS IR/LLMAttrs.td)
mlir_tablegen(IR/LLMEnums.h.inc -gen-enum-decls)
mlir_tablegen(IR/LLMEnums.cpp.inc -gen-enum-defs)
mlir_tablegen(IR/LLMAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=llm)
mlir_tablegen(IR/LLMAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=llm)

foreach(layer Transforms Conversion Target)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${layer})
  set(LLVM_TARGET_DEFINITIONS ${layer}/Passes.td)
  mlir_tablegen(${layer}/Passes.h.inc -gen-pass-decls -name LLM${layer})
endforeach()

add_public_tablegen_target(LLMDialectIncGen)
