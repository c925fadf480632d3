//===- Adapter.cpp - Vulkan devices and their features --------------------===//

#include "Vulkan/Vulkan.h"

#include "Error.h"

#include <algorithm>

namespace llm::runtime {
namespace vulkan {
namespace {

// VK_KHR_cooperative_matrix, which the headers of Debian 12 predate.
constexpr const char *matrixExtension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  VkStructureType sType = static_cast<VkStructureType>(1000506000);
  void *pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE, robustBufferAccess = VK_FALSE;
};

struct MatrixShape {
  enum : uint32_t { F16 = 0, F32 = 1, SubgroupScope = 3 };

  VkStructureType sType = static_cast<VkStructureType>(1000506001);
  void *pNext = nullptr;
  uint32_t m = 0, n = 0, k = 0, aType = 0, bType = 0, cType = 0, resultType = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

/// Calls a function that first counts and then fills an array.
template <typename T, typename Function, typename... Arguments>
std::vector<T> enumerate(std::string_view action, Function function,
                         Arguments... arguments) {
  uint32_t count = 0;
  check(function(arguments..., &count, nullptr), action);
  std::vector<T> items(count);
  check(function(arguments..., &count, items.data()), action);
  items.resize(count);
  return items;
}

bool contains(std::span<const VkExtensionProperties> extensions,
              std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto &extension) {
    return extension.extensionName == name;
  });
}

template <typename Head, typename Link>
void addToChain(Head &head, Link &link) {
  link.pNext = std::exchange(head.pNext, &link);
}

/// The feature structures that a device knows, all false at first.
struct Features : Resource {
  explicit Features(const VulkanAdapter &adapter) {
    auto add = [&](auto &link, const char *extension, uint32_t coreSince) {
      bool isCore = adapter.properties.apiVersion >= coreSince;
      if (!isCore && !adapter.hasExtension(extension))
        return;
      addToChain(core, link);
      if (!isCore)
        extensions.push_back(extension);
    };
    addToChain(core, storage16);
    add(storage8, VK_KHR_8BIT_STORAGE_EXTENSION_NAME, VK_API_VERSION_1_2);
    add(arithmetic, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
        VK_API_VERSION_1_2);
    add(memoryModel, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME,
        VK_API_VERSION_1_2);
    add(sizeControl, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
        VK_API_VERSION_1_3);
    add(matrix, matrixExtension, UINT32_MAX);
  }

  /// The flags behind each feature of a manifest.
  std::vector<std::pair<std::string, std::vector<VkBool32 *>>> byName() {
    return {{"f16", {&arithmetic.shaderFloat16}},
            {"i8", {&arithmetic.shaderInt8}},
            {"i16", {&core.features.shaderInt16}},
            {"i64", {&core.features.shaderInt64}},
            {"storage8", {&storage8.storageBuffer8BitAccess}},
            {"storage16", {&storage16.storageBuffer16BitAccess}},
            {"matrices",
             {&matrix.cooperativeMatrix, &arithmetic.shaderFloat16,
              &memoryModel.vulkanMemoryModel, &sizeControl.subgroupSizeControl,
              &sizeControl.computeFullSubgroups}}};
  }

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage16{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDevice8BitStorageFeatures storage8{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features arithmetic{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures memoryModel{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizeControl{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  MatrixFeatures matrix;
  /// Those that the structures come from.
  std::vector<const char *> extensions;
};

VkInstance createInstance() {
  if (volkInitialize() != VK_SUCCESS)
    fail(LLM_NO_DEVICE, "the Vulkan loader (libvulkan) is not installed");
  if (volkGetInstanceVersion() < VK_API_VERSION_1_1)
    fail(LLM_NO_DEVICE, "the Vulkan loader is older than version 1.1");
  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pEngineName = "llm-dialect",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  // The loader hides MoltenVK from those who do not ask for it.
  const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  if (contains(enumerate<VkExtensionProperties>(
                   "list extensions", vkEnumerateInstanceExtensionProperties,
                   nullptr),
               portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  VkInstance instance = VK_NULL_HANDLE;
  VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail(LLM_NO_DEVICE, "no Vulkan driver is installed");
  check(result, "start");
  volkLoadInstance(instance);
  return instance;
}

/// volk's functions are global, so there is one instance at a time.
std::shared_ptr<VkInstance_T> getInstance() {
  static std::mutex mutex;
  static std::weak_ptr<VkInstance_T> current;
  std::scoped_lock lock(mutex);
  std::shared_ptr<VkInstance_T> instance = current.lock();
  if (!instance) {
    VkInstance created = createInstance();
    instance = {created, [destroy = vkDestroyInstance](VkInstance instance) {
                  destroy(instance, nullptr);
                }};
    current = instance;
  }
  return instance;
}

/// The first family with compute, or UINT32_MAX.
uint32_t findQueueFamily(VkPhysicalDevice physical) {
  uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families.data());
  for (uint32_t index = 0; index < count; ++index)
    if (families[index].queueFlags & VK_QUEUE_COMPUTE_BIT)
      return index;
  return UINT32_MAX;
}

Adapter::Type getType(VkPhysicalDeviceType type) {
  switch (type) {
  case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
    return Adapter::Type::Discrete;
  case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
    return Adapter::Type::Integrated;
  case VK_PHYSICAL_DEVICE_TYPE_CPU:
    return Adapter::Type::Cpu;
  default:
    return Adapter::Type::Other;
  }
}

bool hasSubgroups(const VkPhysicalDeviceSubgroupProperties &subgroups) {
  constexpr VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                            VK_SUBGROUP_FEATURE_ARITHMETIC_BIT |
                                            VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  return subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
         (subgroups.supportedOperations & needed) == needed &&
         subgroups.subgroupSize >= 4 && subgroups.subgroupSize <= 128;
}

std::vector<int64_t> findMatrixSizes(const VulkanAdapter &adapter) {
  using Query =
      VkResult(VKAPI_PTR *)(VkPhysicalDevice, uint32_t *, MatrixShape *);
  auto query = reinterpret_cast<Query>(vkGetInstanceProcAddr(
      adapter.instance.get(),
      "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  std::vector<int64_t> sizes;
  if (!query)
    return sizes;
  for (const MatrixShape &shape : enumerate<MatrixShape>(
           "list cooperative matrices", query, adapter.physical))
    if (shape.m == shape.n && shape.m == shape.k && !shape.saturates &&
        shape.aType == MatrixShape::F16 && shape.bType == MatrixShape::F16 &&
        shape.cType == MatrixShape::F32 &&
        shape.resultType == MatrixShape::F32 &&
        shape.scope == MatrixShape::SubgroupScope)
      sizes.push_back(shape.m);
  return sizes;
}

void readProperties(VulkanAdapter &adapter, bool controlsSize) {
  VkPhysicalDeviceProperties2 all{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocations{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceMaintenance4Properties buffers{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
      .maxBufferSize = INT64_MAX};
  VkPhysicalDeviceDriverProperties driver{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
  adapter.sizeControl.sType =
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES;
  addToChain(all, subgroups);
  addToChain(all, allocations);
  uint32_t version = adapter.properties.apiVersion;
  if (version >= VK_API_VERSION_1_2)
    addToChain(all, driver);
  if (version >= VK_API_VERSION_1_3)
    addToChain(all, buffers);
  if (controlsSize)
    addToChain(all, adapter.sizeControl);
  vkGetPhysicalDeviceProperties2(adapter.physical, &all);

  adapter.driverName = concat("Vulkan ", VK_API_VERSION_MAJOR(version), ".",
                              VK_API_VERSION_MINOR(version));
  if (*driver.driverName)
    adapter.driverName +=
        concat(", ", driver.driverName, " ", driver.driverInfo);
  adapter.subgroupSize = subgroups.subgroupSize;
  adapter.maxAllocationBytes = static_cast<int64_t>(std::min<VkDeviceSize>(
      {allocations.maxMemoryAllocationSize, buffers.maxBufferSize, INT64_MAX}));
  if (hasSubgroups(subgroups))
    adapter.offers.features.emplace_back("subgroups");
}

} // namespace

VulkanAdapter::VulkanAdapter(std::shared_ptr<VkInstance_T> instance,
                             VkPhysicalDevice physical)
    : instance(std::move(instance)), physical(physical),
      extensions(enumerate<VkExtensionProperties>(
          "list a device's extensions", vkEnumerateDeviceExtensionProperties,
          physical, nullptr)),
      queueFamily(findQueueFamily(physical)) {
  vkGetPhysicalDeviceProperties(physical, &properties);
  name = properties.deviceName;
  type = getType(properties.deviceType);

  const VkPhysicalDeviceLimits &most = properties.limits;
  offers.threads = std::min(most.maxComputeWorkGroupInvocations,
                            most.maxComputeWorkGroupSize[0]);
  offers.sharedBytes = most.maxComputeSharedMemorySize;
  offers.buffers = std::min(most.maxPerStageDescriptorStorageBuffers,
                            most.maxDescriptorSetStorageBuffers);
  offers.bufferBytes = most.maxStorageBufferRange;
  offers.constantBytes = most.maxPushConstantsSize;
  bindingAlignment =
      std::max(bindingAlignment, int64_t(most.minStorageBufferOffsetAlignment));

  // Only a discrete GPU is slower in the host's memory than in its own.
  vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  for (auto heap : std::span(memory.memoryHeaps, memory.memoryHeapCount))
    if (type != Type::Discrete || heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      memoryBytes += static_cast<int64_t>(heap.size);

  Features features(*this);
  vkGetPhysicalDeviceFeatures2(physical, &features.core);
  readProperties(*this, features.sizeControl.subgroupSizeControl &&
                            features.sizeControl.computeFullSubgroups);
  // With wider subgroups lavapipe still offers its matrices, and crashes on
  // them.
  bool isBroken = properties.vendorID == VK_VENDOR_ID_MESA && subgroupSize > 8;
  if (features.matrix.cooperativeMatrix && offers.has("subgroups") && !isBroken)
    matrices = findMatrixSizes(*this);
  features.matrix.cooperativeMatrix = !matrices.empty();
  for (const auto &[feature, flags] : features.byName())
    if (std::ranges::all_of(flags, [](const VkBool32 *flag) { return *flag; }))
      offers.features.push_back(feature);
}

bool VulkanAdapter::hasExtension(std::string_view name) const {
  return contains(extensions, name);
}

std::unique_ptr<Driver> VulkanAdapter::open(const Abilities &wanted) const {
  return std::make_unique<VulkanDriver>(*this, wanted);
}

VkDevice VulkanAdapter::createDevice(const Abilities &wanted) const {
  Features features(*this);
  for (const auto &[feature, flags] : features.byName())
    for (VkBool32 *flag : flags)
      *flag |= wanted.has(feature);
  if (wanted.has("subgroups") && sizeControl.maxSubgroupSize)
    features.sizeControl.subgroupSizeControl =
        features.sizeControl.computeFullSubgroups = VK_TRUE;
  // A device that is only a subset of Vulkan must be told that we know.
  for (const char *extension : {"VK_KHR_portability_subset",
                                VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME})
    if (hasExtension(extension))
      features.extensions.push_back(extension);

  float priority = 1;
  VkDeviceQueueCreateInfo queue{.sType =
                                    VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = queueFamily,
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &features.core,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = uint32_t(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(vkCreateDevice(physical, &info, nullptr, &device),
        "open '" + name + "'");
  return device;
}

} // namespace vulkan

Adapters findVulkanAdapters() {
  using namespace vulkan;
  std::shared_ptr<VkInstance_T> instance = getInstance();
  Adapters adapters;
  for (VkPhysicalDevice physical : enumerate<VkPhysicalDevice>(
           "find a device", vkEnumeratePhysicalDevices, instance.get())) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(physical, &properties);
    if (properties.apiVersion >= VK_API_VERSION_1_1 &&
        findQueueFamily(physical) != UINT32_MAX)
      adapters.push_back(std::make_unique<VulkanAdapter>(instance, physical));
  }
  return adapters;
}

} // namespace llm::runtime
