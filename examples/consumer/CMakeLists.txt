cmake_minimum_required(VERSION 3.20)
# LLVM's package needs C as well.
project(Consumer LANGUAGES C CXX)

find_package(LLMDialect 0.1 REQUIRED CONFIG)

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE LLMDialect::LLMPipelines)
