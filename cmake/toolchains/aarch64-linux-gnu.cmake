# Builds the runtime for Arm Linux with Debian's g++-aarch64-linux-gnu:
#
#   cmake -S runtime -B build-arm --toolchain "$PWD/cmake/toolchains/aarch64-linux-gnu.cmake"
#
# nlohmann-json and CLI11 are only headers, so the build host's packages serve.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
