# A test double of libcuda.so.1. README.md describes it.
add_library(LLMFakeCUDA SHARED
  DeviceMemory.cpp
  Driver/Devices.cpp
  Driver/Driver.cpp
  Driver/Memory.cpp
  Driver/Modules.cpp
  Driver/Settings.cpp
  Driver/Streams.cpp
  Error.cpp
  PTX/Async.cpp
  PTX/Collective.cpp
  PTX/Control.cpp
  PTX/Conversion.cpp
  PTX/Decoder.cpp
  PTX/Float.cpp
  PTX/FloatOperand.cpp
  PTX/Fragments.cpp
  PTX/Integer.cpp
  PTX/Lanewise.cpp
  PTX/Machine.cpp
  PTX/Matrix.cpp
  PTX/Memory.cpp
  PTX/Move.cpp
  PTX/Numbers.cpp
  PTX/Parser.cpp
  PTX/Scheduler.cpp
  PTX/WarpGroup.cpp)
set_target_properties(LLMFakeCUDA PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(LLMFakeCUDA PRIVATE .)
# It runs only where it is built, and is several times faster with the host's
# vector, FMA and f16 instructions.
target_compile_options(LLMFakeCUDA PRIVATE -Wall -Wextra -O2 -march=native
  -ffp-contract=off -fno-math-errno)
# Like the driver, it keeps its state when its user unloads it.
target_link_options(LLMFakeCUDA PRIVATE LINKER:-z,nodelete)
