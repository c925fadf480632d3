foreach(folder IR Numerics Support Transforms Conversion/LLMToLinalg
    Conversion/Schedule Conversion/LLMToVector
    Conversion/LLMToGPU Target Target/CPU Target/OpenCL Target/SPIRV
    Import Pipelines Bundle Plugin)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
