// A decoded kernel, and how to run it.

#ifndef LLM_TEST_CUDA_PTX_KERNEL_H
#define LLM_TEST_CUDA_PTX_KERNEL_H

#include "DeviceMemory.h"
#include "PTX/Syntax.h"

#include <array>
#include <functional>

namespace fakecuda {

struct Warp;

/// What the threads that ran an instruction do next.
enum class Flow : uint8_t {
  Next,
  /// Along the paths that the instruction has added.
  Jump,
  /// Try the instruction again when others have run.
  Wait,
  Exit
};

using Operation = std::function<Flow(Warp &)>;

/// Where a value is in a warp's rows. Constants have negative rows.
struct Register {
  int row = 0;
  /// Whether it has 64 bits, of which the next row holds the upper half.
  bool wide = false;
  bool predicate = false;
};

struct Instruction {
  Operation run;
  std::optional<Register> guard;
  bool guardNegated;
  unsigned line;
};

/// The registers that say where a thread is. They are the first rows.
constexpr std::string_view specialRegisters[] = {
    "%tid.x",    "%tid.y",    "%tid.z",   "%ntid.x",  "%ntid.y",
    "%ntid.z",   "%ctaid.x",  "%ctaid.y", "%ctaid.z", "%nctaid.x",
    "%nctaid.y", "%nctaid.z", "%laneid"};

/// The system keeps the shared memory below this address.
constexpr unsigned sharedStart = 1024;

struct Kernel {
  std::string name;
  unsigned maxThreads, requiredThreads;
  struct Parameter {
    unsigned offset, bytes;
  };
  std::vector<Parameter> parameters;
  unsigned parameterBytes = 0, localBytes = 0, staticSharedBytes = 0;

  std::vector<Instruction> code;
  unsigned rows = std::size(specialRegisters);
  /// Constant `i` is in the two rows from `-2 * (i + 1)`.
  std::vector<uint64_t> constants;
  /// The rows that a wgmma or a mov writes, where unfinished sums can be.
  std::vector<int> sumRows;
};

/// The addresses of a module's variables in global memory.
using Globals = std::unordered_map<std::string_view, uint64_t>;

Kernel decodeKernel(const ModuleSyntax &module, const Entry &entry,
                    const Globals &globals);

using Extents = std::array<unsigned, 3>;

struct Launch {
  Extents grid, block;
  unsigned dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  /// Whether it may start before the kernel in front of it has ended.
  bool dependent;
};

/// Runs every block, or throws an Error that names the PTX line and the thread.
/// Launches that may overlap have the same `chain`, which is not 0.
void runKernel(const Kernel &kernel, const Launch &launch, DeviceMemory &memory,
               uint32_t chain);

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_KERNEL_H
