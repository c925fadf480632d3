//===- Discovery.h - Finds and chooses devices ------------------*- C++ -*-===//

#ifndef LLM_RUNTIME_DEVICE_DISCOVERY_H
#define LLM_RUNTIME_DEVICE_DISCOVERY_H

#include "Device/Driver.h"

namespace llm::runtime {

/// Fails unless some build of the runtime drives devices of this kind.
void checkDeviceKind(std::string_view kind, const std::string &bundle);

/// The device that `choice`, a number or a part of a name, stands for, or else
/// the best that meets the needs of `code`. Fails, naming both sides, if it
/// does not meet them.
std::unique_ptr<Adapter> chooseAdapter(const DeviceCode &code,
                                       std::string_view choice,
                                       const std::string &bundle);

/// The JSON of `llmListDevices`.
std::string listDevices();

} // namespace llm::runtime

#endif // LLM_RUNTIME_DEVICE_DISCOVERY_H
