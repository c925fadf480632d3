//===- Queue.cpp - Records work into a command buffer ---------------------===//

#include "Vulkan/Vulkan.h"

#include <algorithm>
#include <cstring>

namespace llm::runtime::vulkan {
namespace {

/// Holds a step's inputs and the logits of a whole chunk.
constexpr int64_t stagingBytes = int64_t{32} << 20;
constexpr uint32_t setsInPool = 1024, descriptorsInPool = 8 * setsInPool;
/// Keeps the search for hazards short.
constexpr size_t maxAccesses = 64;

constexpr VkPipelineStageFlags deviceStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags deviceWrites =
    VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags deviceAccesses =
    deviceWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

VkBuffer getHandle(DeviceSpan span) {
  return static_cast<const Buffer *>(span.buffer)->handle;
}

struct Access {
  bool conflictsWith(const Access &other) const {
    return (writes || other.writes) && span.buffer == other.span.buffer &&
           span.offset < other.span.end() && other.span.offset < span.end();
  }

  DeviceSpan span;
  bool writes;
};

class Queue : public DeviceQueue {
public:
  explicit Queue(VulkanDriver &driver);

  void upload(DeviceSpan to, const char *from) override;
  void download(char *to, DeviceSpan from) override;
  void copy(DeviceSpan to, DeviceSpan from) override;
  void clear(DeviceSpan span) override;
  void launch(const DeviceProgram &program, int64_t groups,
              std::span<const DeviceSpan> buffers,
              std::span<const int32_t> scalars) override;
  void finish() override;

private:
  /// Readies the command buffer for a command that makes these accesses.
  /// Commands that do not conflict get no barrier, so that they can overlap.
  void prepare(std::span<const Access> next);
  void addBarrier(VkPipelineStageFlags stages, VkAccessFlags access);
  /// Up to `bytes` of the staging buffer, until the next submission.
  DeviceSpan stage(int64_t bytes);
  VkDescriptorSet allocateSet(const Pipeline &pipeline);
  void bindBuffers(const Pipeline &pipeline);

  VulkanDriver &driver;
  VkDevice device;
  std::unique_ptr<Buffer> staging;
  char *stagingMemory = nullptr;
  int64_t staged = 0;
  std::vector<Owned<VkDescriptorPool, vkDestroyDescriptorPool>> pools;
  /// The pool in use, and what has been taken from it.
  size_t pool = 0;
  uint32_t sets = 0, descriptors = 0;
  Owned<VkFence, vkDestroyFence> fence;
  Owned<VkCommandPool, vkDestroyCommandPool> commandPool;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  bool isRecording = false;
  /// Since the last barrier.
  std::vector<Access> accesses;

  // Of the current launch, and kept so that a step allocates nothing.
  std::vector<Access> bindings;
  std::vector<VkDescriptorBufferInfo> ranges;
  std::vector<VkWriteDescriptorSet> updates;
  std::vector<uint32_t> constants;
};

Queue::Queue(VulkanDriver &driver)
    : driver(driver), device(driver.device),
      staging(driver.createBuffer(stagingBytes, VulkanDriver::Place::Host)),
      fence(device), commandPool(device) {
  constexpr std::string_view action = "create a queue";
  void *mapped = nullptr;
  check(vkMapMemory(device, staging->memory, 0, VK_WHOLE_SIZE, 0, &mapped),
        action);
  stagingMemory = static_cast<char *>(mapped);
  fence.create(vkCreateFence,
               VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, action);
  commandPool.create(vkCreateCommandPool,
                     VkCommandPoolCreateInfo{
                         .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                         .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                         .queueFamilyIndex = driver.adapter.queueFamily},
                     action);
  VkCommandBufferAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = commandPool,
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device, &info, &commands), action);
}

//===----------------------------------------------------------------------===//
// Recording and submitting
//===----------------------------------------------------------------------===//

void Queue::addBarrier(VkPipelineStageFlags stages, VkAccessFlags access) {
  VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                          deviceWrites, access};
  vkCmdPipelineBarrier(commands, deviceStages, stages, 0, 1, &barrier, 0,
                       nullptr, 0, nullptr);
  accesses.clear();
}

void Queue::prepare(std::span<const Access> next) {
  if (!isRecording) {
    constexpr std::string_view action = "record commands";
    check(vkResetCommandPool(device, commandPool, 0), action);
    for (VkDescriptorPool used : pools)
      check(vkResetDescriptorPool(device, used, 0), action);
    pool = sets = descriptors = 0;
    VkCommandBufferBeginInfo info{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(vkBeginCommandBuffer(commands, &info), action);
    isRecording = true;
  } else if (accesses.size() > maxAccesses ||
             std::ranges::find_first_of(
                 accesses, next, &Access::conflictsWith) != accesses.end()) {
    addBarrier(deviceStages, deviceAccesses);
  }
  accesses.insert(accesses.end(), next.begin(), next.end());
}

void Queue::finish() {
  staged = 0;
  if (!std::exchange(isRecording, false))
    return;
  // For the host, and for whatever any context submits later.
  addBarrier(deviceStages | VK_PIPELINE_STAGE_HOST_BIT,
             deviceAccesses | VK_ACCESS_HOST_READ_BIT);
  check(vkEndCommandBuffer(commands), "record commands");
  check(vkResetFences(device, 1, fence.address()), "submit work");
  driver.submit(commands, fence);
  ++submissions;
  check(vkWaitForFences(device, 1, fence.address(), VK_TRUE, UINT64_MAX),
        "finish work");
}

//===----------------------------------------------------------------------===//
// Transfers
//===----------------------------------------------------------------------===//

DeviceSpan Queue::stage(int64_t bytes) {
  bytes = std::min(bytes, stagingBytes);
  if (bytes > stagingBytes - staged)
    finish();
  DeviceSpan span{staging.get(), staged, bytes};
  // Aligned copies are faster.
  staged = (span.end() + 255) & -256;
  return span;
}

void Queue::upload(DeviceSpan to, const char *from) {
  for (int64_t done = 0; done < to.bytes;) {
    DeviceSpan piece = stage(to.bytes - done);
    std::memcpy(stagingMemory + piece.offset, from + done, piece.bytes);
    copy({to.buffer, to.offset + done, piece.bytes}, piece);
    done += piece.bytes;
  }
}

void Queue::download(char *to, DeviceSpan from) {
  for (int64_t done = 0; done < from.bytes;) {
    DeviceSpan piece = stage(from.bytes - done);
    copy(piece, {from.buffer, from.offset + done, piece.bytes});
    finish();
    std::memcpy(to + done, stagingMemory + piece.offset, piece.bytes);
    done += piece.bytes;
  }
}

void Queue::copy(DeviceSpan to, DeviceSpan from) {
  prepare(std::array{Access{to, true}, Access{from, false}});
  VkBufferCopy region{VkDeviceSize(from.offset), VkDeviceSize(to.offset),
                      VkDeviceSize(to.bytes)};
  vkCmdCopyBuffer(commands, getHandle(from), getHandle(to), 1, &region);
}

void Queue::clear(DeviceSpan span) {
  prepare(std::array{Access{span, true}});
  vkCmdFillBuffer(commands, getHandle(span), span.offset, span.bytes, 0);
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

VkDescriptorSet Queue::allocateSet(const Pipeline &pipeline) {
  auto count = static_cast<uint32_t>(bindings.size());
  if (sets == setsInPool || descriptors + count > descriptorsInPool) {
    ++pool;
    sets = descriptors = 0;
  }
  if (pool == pools.size()) {
    VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                              descriptorsInPool};
    decltype(pools)::value_type added(device);
    added.create(vkCreateDescriptorPool,
                 VkDescriptorPoolCreateInfo{
                     .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                     .maxSets = setsInPool,
                     .poolSizeCount = 1,
                     .pPoolSizes = &size},
                 "create descriptors");
    pools.push_back(std::move(added));
  }
  VkDescriptorSetAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = pools[pool],
      .descriptorSetCount = 1,
      .pSetLayouts = pipeline.setLayout.address()};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(vkAllocateDescriptorSets(device, &info, &set), "create descriptors");
  ++sets;
  descriptors += count;
  return set;
}

void Queue::bindBuffers(const Pipeline &pipeline) {
  VkDescriptorSet set = allocateSet(pipeline);
  ranges.resize(bindings.size());
  updates.resize(bindings.size());
  for (uint32_t index = 0; index < bindings.size(); ++index) {
    DeviceSpan span = bindings[index].span;
    ranges[index] = {getHandle(span), VkDeviceSize(span.offset),
                     VkDeviceSize(span.bytes)};
    updates[index] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                      .dstSet = set,
                      .dstBinding = index,
                      .descriptorCount = 1,
                      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                      .pBufferInfo = &ranges[index]};
  }
  vkUpdateDescriptorSets(device, static_cast<uint32_t>(updates.size()),
                         updates.data(), 0, nullptr);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          pipeline.layout, 0, 1, &set, 0, nullptr);
}

void Queue::launch(const DeviceProgram &program, int64_t groups,
                   std::span<const DeviceSpan> buffers,
                   std::span<const int32_t> scalars) {
  const auto &pipeline = static_cast<const Pipeline &>(program);
  const std::vector<Kernel::Buffer> &uses = pipeline.kernel.buffers;

  bindings.clear();
  for (size_t index = 0; index < buffers.size(); ++index) {
    DeviceSpan span = buffers[index];
    if (uses[index].binding == std::ssize(bindings))
      bindings.push_back({span, false});
    auto &[cover, writes] = bindings.back();
    int64_t begin = std::min(cover.offset, span.offset);
    begin -= begin % driver.adapter.bindingAlignment;
    cover = {span.buffer, begin, std::max(cover.end(), span.end()) - begin};
    writes |= uses[index].writes;
  }
  constants.assign(1, 0);
  for (size_t index = 0; index < buffers.size(); ++index)
    constants.push_back(static_cast<uint32_t>(
        buffers[index].offset - bindings[uses[index].binding].span.offset));
  constants.insert(constants.end(), scalars.begin(), scalars.end());

  int64_t most = driver.adapter.properties.limits.maxComputeWorkGroupCount[0];
  for (int64_t first = 0; first < groups; first += most) {
    prepare(bindings);
    if (first == 0) {
      vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        pipeline.handle);
      bindBuffers(pipeline);
    }
    constants[0] = static_cast<uint32_t>(first);
    vkCmdPushConstants(commands, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT,
                       0, uint32_t(std::span(constants).size_bytes()),
                       constants.data());
    vkCmdDispatch(commands, uint32_t(std::min(most, groups - first)), 1, 1);
  }
}

} // namespace

std::unique_ptr<DeviceQueue> VulkanDriver::createQueue() {
  return std::make_unique<Queue>(*this);
}

} // namespace llm::runtime::vulkan
