//===- DeviceCode.h - A manifest's device entry -----------------*- C++ -*-===//

#ifndef LLM_RUNTIME_DEVICE_DEVICECODE_H
#define LLM_RUNTIME_DEVICE_DEVICECODE_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llm::runtime {

class Json;

/// A generation of NVIDIA's GPUs. The capability is 0 for other devices.
struct Architecture {
  /// As in "sm_90a".
  std::string getName() const;

  int capability = 0;
  /// Code for it runs on no later generation.
  bool isSpecific = false;
};

/// What a bundle needs, or what a device offers.
struct Abilities {
  bool has(std::string_view feature) const;

  Architecture architecture;
  std::vector<std::string> features;
  int64_t threads = 0, sharedBytes = 0, buffers = 0, bufferBytes = 0,
          constantBytes = 0;
};

struct Limit {
  const char *key, *unit;
  int64_t Abilities::*value;
};

inline constexpr std::array<Limit, 5> limits = {{
    {"threads", "threads in a workgroup", &Abilities::threads},
    {"shared_bytes", "bytes of workgroup memory", &Abilities::sharedBytes},
    {"buffers", "buffers in a launch", &Abilities::buffers},
    {"buffer_bytes", "bytes in a buffer", &Abilities::bufferBytes},
    {"constant_bytes", "bytes of constants", &Abilities::constantBytes},
}};

/// As zlib computes it.
uint32_t computeCrc32(std::string_view bytes);

struct CodeFile {
  /// The file's content. Drivers crash on damaged code, so it is checked first.
  std::string readCode() const;

  /// Includes the bundle's folder.
  std::string file;
  int64_t checksum;
};

/// One alternative of a program.
struct Kernel : CodeFile {
  struct Buffer {
    int64_t binding;
    bool writes;
  };

  int64_t getBindingCount() const {
    return buffers.empty() ? 0 : buffers.back().binding + 1;
  }

  int64_t threads, scalars, matrix, sharedBytes;
  /// Bindings count up from 0, and neighbours may share one.
  std::vector<Buffer> buffers;
  /// PTX that has been assembled.
  std::optional<CodeFile> cubin;
};

struct DeviceCode {
  static DeviceCode read(const Json &json, const std::string &folder);

  std::string kind, name;
  Abilities needs;
  std::vector<std::vector<Kernel>> programs;
};

} // namespace llm::runtime

#endif // LLM_RUNTIME_DEVICE_DEVICECODE_H
