find_package(Threads REQUIRED)
add_executable(llm-read-bandwidth ReadBandwidth.cpp)
target_link_libraries(llm-read-bandwidth PRIVATE Threads::Threads)

# Each is named after the CPU feature by which ceilings.py chooses it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(feature avx2 avxvnni avx512bw avx512vnni)
    set(probe llm-multiply-adds-${feature})
    add_executable(${probe} MultiplyAdds.cpp)
    target_compile_options(${probe} PRIVATE -mfma -m${feature})
    target_link_libraries(${probe} PRIVATE Threads::Threads)
  endforeach()
  # The generic order of the 4-bit loop costs Zen 3 a tenth of its speed.
  target_compile_options(llm-multiply-adds-avx2 PRIVATE -mtune=znver3)
  target_compile_options(llm-multiply-adds-avx512vnni PRIVATE -mavx512bw)
endif()
