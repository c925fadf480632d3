//===- Driver.cpp - An open Vulkan device and its memory ------------------===//

#include "Vulkan/Vulkan.h"

#include "Error.h"

namespace llm::runtime::vulkan {

void check(VkResult result, std::string_view action) {
  auto report = [&](LlmStatus status, const auto &...cause) {
    fail(status, "Vulkan cannot ", action, ": ", cause...);
  };
  if (result >= VK_SUCCESS)
    return;
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY)
    report(LLM_OUT_OF_MEMORY, "the host is out of memory");
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    report(LLM_OUT_OF_MEMORY, "the device is out of memory");
  if (result == VK_ERROR_DEVICE_LOST)
    report(LLM_DEVICE_LOST,
           "the device was lost; load the bundle again, and if the system "
           "stopped a long step, pass fewer tokens at once (--chunk)");
  if (result == VK_ERROR_INITIALIZATION_FAILED)
    report(LLM_EXECUTION_FAILED, "the driver failed to initialize");
  report(LLM_EXECUTION_FAILED, "VkResult ", int{result});
}

VulkanDriver::VulkanDriver(const VulkanAdapter &adapter,
                           const Abilities &wanted)
    : adapter(adapter), usesSubgroups(wanted.has("subgroups")),
      device(adapter.createDevice(wanted)) {
  vkGetDeviceQueue(device, adapter.queueFamily, 0, &queue);
}

std::unique_ptr<Buffer> VulkanDriver::createBuffer(int64_t bytes,
                                                   Place place) const {
  auto buffer = std::make_unique<Buffer>(device);
  buffer->handle.create(
      vkCreateBuffer,
      VkBufferCreateInfo{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                         .size = static_cast<VkDeviceSize>(bytes),
                         .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                  VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                  VK_BUFFER_USAGE_TRANSFER_DST_BIT},
      "create a buffer");
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer->handle, &needs);

  VkMemoryPropertyFlags required = 0;
  VkMemoryPropertyFlags preferred = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  if (place == Place::Host) {
    required = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
               VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    preferred = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  } else if (adapter.type == Adapter::Type::Discrete) {
    required = preferred;
  }
  // Other properties, such as being protected, need features of their own.
  constexpr VkMemoryPropertyFlags ordinary =
      VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
      VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

  // Drivers list their types with the fastest first.
  for (VkMemoryPropertyFlags wanted : {required | preferred, required})
    for (uint32_t index = 0; index < adapter.memory.memoryTypeCount; ++index) {
      auto [flags, heap] = adapter.memory.memoryTypes[index];
      if (!(needs.memoryTypeBits >> index & 1) || flags & ~ordinary ||
          (flags & wanted) != wanted ||
          needs.size > adapter.memory.memoryHeaps[heap].size)
        continue;
      try {
        buffer->memory.create(
            vkAllocateMemory,
            VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 nullptr, needs.size, index},
            "allocate memory");
      } catch (const Error &error) {
        if (error.status != LLM_OUT_OF_MEMORY)
          throw;
        continue;
      }
      check(vkBindBufferMemory(device, buffer->handle, buffer->memory, 0),
            "bind memory");
      return buffer;
    }
  fail(LLM_OUT_OF_MEMORY, "Vulkan has no memory left");
}

void VulkanDriver::submit(VkCommandBuffer commands, VkFence fence) {
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = 1,
                    .pCommandBuffers = &commands};
  std::scoped_lock lock(queueMutex);
  check(vkQueueSubmit(queue, 1, &info, fence), "submit work");
}

} // namespace llm::runtime::vulkan
