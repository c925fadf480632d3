find_package(Threads REQUIRED)
add_executable(llm-read-bandwidth ReadBandwidth.cpp)
target_link_libraries(llm-read-bandwidth PRIVATE Threads::Threads)
