//===- Vulkan.h - The classes of the Vulkan driver --------------*- C++ -*-===//

#ifndef LLM_RUNTIME_VULKAN_VULKAN_H
#define LLM_RUNTIME_VULKAN_VULKAN_H

#include "Device/Driver.h"

#include <mutex>
#include <utility>
#include <volk.h>

namespace llm::runtime::vulkan {

/// Fails unless `result` is a success.
void check(VkResult result, std::string_view action);

/// Owns a handle that belongs to a device.
template <typename Handle, auto &destroy>
class Owned {
public:
  explicit Owned(VkDevice device) : device(device) {}
  Owned(Owned &&other) noexcept
      : device(other.device),
        handle(std::exchange(other.handle, VK_NULL_HANDLE)) {}
  ~Owned() { destroy(device, handle, nullptr); }

  /// Calls a function such as vkCreateFence.
  template <typename Create, typename Info>
  void create(Create function, const Info &info, std::string_view action) {
    Handle created = VK_NULL_HANDLE;
    check(function(device, &info, nullptr, &created), action);
    handle = created;
  }

  operator Handle() const { return handle; }
  const Handle *address() const { return &handle; }

private:
  VkDevice device;
  Handle handle = VK_NULL_HANDLE;
};

struct VulkanAdapter : Adapter {
  VulkanAdapter(std::shared_ptr<VkInstance_T> instance,
                VkPhysicalDevice physical);

  std::unique_ptr<Driver> open(const Abilities &wanted) const override;
  VkDevice createDevice(const Abilities &wanted) const;
  bool hasExtension(std::string_view name) const;

  std::shared_ptr<VkInstance_T> instance;
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  /// Zeroed unless the device can promise full subgroups.
  VkPhysicalDeviceSubgroupSizeControlProperties sizeControl{};
  std::vector<VkExtensionProperties> extensions;
  uint32_t queueFamily = 0;
};

struct Buffer : DeviceBuffer {
  explicit Buffer(VkDevice device) : memory(device), handle(device) {}

  Owned<VkDeviceMemory, vkFreeMemory> memory;
  Owned<VkBuffer, vkDestroyBuffer> handle;
};

class VulkanDriver;

struct Pipeline : DeviceProgram {
  Pipeline(const VulkanDriver &driver, const Kernel &kernel,
           const std::string &code);

  const Kernel &kernel;
  Owned<VkDescriptorSetLayout, vkDestroyDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout, vkDestroyPipelineLayout> layout;
  Owned<VkPipeline, vkDestroyPipeline> handle;
};

class VulkanDriver : public Driver {
public:
  enum class Place { Device, Host };

  VulkanDriver(const VulkanAdapter &adapter, const Abilities &wanted);
  ~VulkanDriver() override { vkDestroyDevice(device, nullptr); }

  std::unique_ptr<DeviceBuffer> allocate(int64_t bytes) override {
    return createBuffer(bytes, Place::Device);
  }
  std::unique_ptr<DeviceProgram> compile(const Kernel &kernel,
                                         const std::string &code) override {
    return std::make_unique<Pipeline>(*this, kernel, code);
  }
  std::unique_ptr<DeviceQueue> createQueue() override;

  std::unique_ptr<Buffer> createBuffer(int64_t bytes, Place place) const;
  void submit(VkCommandBuffer commands, VkFence fence);

  const VulkanAdapter &adapter;
  const bool usesSubgroups;
  const VkDevice device;

private:
  /// All contexts share the one queue.
  std::mutex queueMutex;
  VkQueue queue = VK_NULL_HANDLE;
};

} // namespace llm::runtime::vulkan

#endif // LLM_RUNTIME_VULKAN_VULKAN_H
