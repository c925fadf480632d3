#include "Driver/Settings.h"

#include <cstdlib>

using namespace fakecuda;

static int64_t getNumber(const char *variable, int64_t otherwise) {
  const char *text = std::getenv(variable);
  return text && *text ? std::atoll(text) : otherwise;
}

Settings::Settings()
    : devices(getNumber("FAKE_CUDA_DEVICES", 1)),
      capability(getNumber("FAKE_CUDA_CAPABILITY", 90)),
      version(getNumber("FAKE_CUDA_VERSION", 13000)),
      memoryBytes(getNumber("FAKE_CUDA_MEMORY", int64_t(80) << 30)),
      skipsKernels(getNumber("FAKE_CUDA_SKIP_KERNELS", 0)) {
  if (const char *path = std::getenv("FAKE_CUDA_LOG"))
    log = std::fopen(path, "a");
  if (const char *text = std::getenv("FAKE_CUDA_FAIL")) {
    char name[64] = "";
    int code = int(failure);
    std::sscanf(text, "%63[^:]:%u:%d", name, &failingCount, &code);
    failingCall = name;
    failure = Result(code);
  }
}

int Settings::getSharedBytes() const {
  int kibibytes = capability < 80                        ? 64
                  : capability == 80 || capability == 87 ? 163
                  : capability < 90 || capability >= 120 ? 99
                                                         : 227;
  return kibibytes << 10;
}

unsigned Settings::getPTXVersion() const {
  // CUDA 12.4 brought PTX 8.4, and so on, but 12.6 brought none.
  unsigned major = version / 1000, minor = version % 1000 / 10;
  return 10 * (major - 4) + minor - (major == 12 && minor >= 6);
}
