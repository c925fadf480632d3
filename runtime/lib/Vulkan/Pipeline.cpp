//===- Pipeline.cpp - A SPIR-V program made ready to launch ---------------===//

#include "Vulkan/Vulkan.h"

#include "Error.h"

#include <algorithm>
#include <cstring>

namespace llm::runtime::vulkan {
namespace {

/// A driver may crash on a module that its pipeline's layout does not fit.
std::vector<uint32_t> readModule(const Kernel &kernel,
                                 const std::string &code) {
  constexpr uint32_t magic = 0x07230203, headerWords = 5;
  constexpr uint32_t opExecutionMode = 16, localSize = 17;
  constexpr uint32_t opDecorate = 71, binding = 33;

  std::vector<uint32_t> words(code.size() / sizeof(uint32_t));
  if (code.size() % sizeof(uint32_t) || words.size() < headerWords ||
      std::memcmp(code.data(), &magic, sizeof(magic)) != 0)
    fail(LLM_BAD_BUNDLE, kernel.file, ": not a SPIR-V module");
  std::memcpy(words.data(), code.data(), code.size());

  for (auto rest = std::span(words).subspan(headerWords); !rest.empty();) {
    uint32_t length = rest[0] >> 16, opcode = rest[0] & 0xffff;
    if (length == 0 || length > rest.size())
      fail(LLM_BAD_BUNDLE, kernel.file, ": the module is cut off");
    if (length > 3 && opcode == opExecutionMode && rest[2] == localSize &&
        rest[3] != kernel.threads)
      fail(LLM_BAD_BUNDLE, kernel.file, ": the module has ", rest[3],
           " threads and the manifest says ", kernel.threads);
    if (length > 3 && opcode == opDecorate && rest[2] == binding &&
        rest[3] >= kernel.getBindingCount())
      fail(LLM_BAD_BUNDLE, kernel.file, ": the module has a binding ", rest[3],
           ", which the manifest lacks");
    rest = rest.subspan(length);
  }
  return words;
}

/// Without this, some drivers run narrower or partly filled subgroups than the
/// size that the program reads.
void requireFullSubgroups(
    const VulkanAdapter &adapter, int64_t threads,
    VkPipelineShaderStageCreateInfo &stage,
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo &required) {
  const auto &control = adapter.sizeControl;
  if (!control.maxSubgroupSize)
    return;
  int64_t size =
      std::min({adapter.subgroupSize, int64_t{control.maxSubgroupSize},
                threads & -threads});
  if (control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
      size >= control.minSubgroupSize &&
      threads <= size * control.maxComputeWorkgroupSubgroups) {
    required.requiredSubgroupSize = static_cast<uint32_t>(size);
    stage.pNext = &required;
  }
  if (stage.pNext || threads % adapter.subgroupSize == 0)
    stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
}

} // namespace

Pipeline::Pipeline(const VulkanDriver &driver, const Kernel &kernel,
                   const std::string &code)
    : kernel(kernel), setLayout(driver.device), layout(driver.device),
      handle(driver.device) {
  std::string action = "compile " + kernel.file;
  std::vector<uint32_t> words = readModule(kernel, code);
  auto constantBytes = static_cast<uint32_t>(
      sizeof(uint32_t) * (1 + kernel.buffers.size() + kernel.scalars));
  if (constantBytes > driver.adapter.offers.constantBytes)
    fail(LLM_BAD_BUNDLE, kernel.file, ": the program has ", constantBytes,
         " bytes of constants, more than the manifest's needs");

  std::vector<VkDescriptorSetLayoutBinding> bindings;
  bindings.reserve(kernel.getBindingCount());
  for (uint32_t index = 0; index < kernel.getBindingCount(); ++index)
    bindings.push_back({index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                        VK_SHADER_STAGE_COMPUTE_BIT});
  setLayout.create(
      vkCreateDescriptorSetLayout,
      VkDescriptorSetLayoutCreateInfo{
          .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
          .bindingCount = static_cast<uint32_t>(bindings.size()),
          .pBindings = bindings.data()},
      action);
  VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, constantBytes};
  layout.create(vkCreatePipelineLayout,
                VkPipelineLayoutCreateInfo{
                    .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                    .setLayoutCount = 1,
                    .pSetLayouts = setLayout.address(),
                    .pushConstantRangeCount = 1,
                    .pPushConstantRanges = &constants},
                action);

  Owned<VkShaderModule, vkDestroyShaderModule> module(driver.device);
  module.create(vkCreateShaderModule,
                VkShaderModuleCreateInfo{
                    .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                    .codeSize = code.size(),
                    .pCode = words.data()},
                action);
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main"},
      .layout = layout};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo required{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO};
  if (driver.usesSubgroups || kernel.matrix)
    requireFullSubgroups(driver.adapter, kernel.threads, info.stage, required);
  handle.create(
      [](VkDevice device, auto *info, auto allocator, VkPipeline *pipeline) {
        return vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, info,
                                        allocator, pipeline);
      },
      info, action);
}

} // namespace llm::runtime::vulkan
