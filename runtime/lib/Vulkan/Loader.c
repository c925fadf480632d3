//===- Loader.c - Opens the Vulkan loader at run time ---------------------===//

#define VOLK_IMPLEMENTATION
#include <volk.h>
