//===- Batch.h - Recorded work, and the graphs that replay it ---*- C++ -*-===//

#ifndef LLM_RUNTIME_CUDA_BATCH_H
#define LLM_RUNTIME_CUDA_BATCH_H

#include "CUDA/CUDA.h"

#include <list>

namespace llm::runtime::cuda {

/// Work as plain words, so that comparing two steps of a model is quick.
class Batch {
public:
  /// `from` is pinned, and is read when the work runs.
  void addUpload(Address to, const char *from, int64_t bytes);
  void addCopy(Address to, Address from, int64_t bytes);
  void addClear(Address to, int64_t bytes);
  void addLaunch(const Program &program, int64_t groups,
                 std::span<const DeviceSpan> buffers,
                 std::span<const int32_t> scalars);

  size_t size() const { return commands.size(); }
  bool empty() const { return commands.empty(); }
  bool hasLaunch() const;
  void clear();

  /// Whether a graph of one can be updated to the other.
  bool hasCommandsOf(const Batch &other) const;
  bool hasArgumentsOf(const Batch &other) const { return words == other.words; }

  // The rest of this file needs the driver's Scope.

  void issue(const CudaDriver &driver, CUstream_st *stream) const;
  /// Makes `graph`, which may be null, replay this batch. Nothing runs.
  void capture(const CudaDriver &driver, CUstream_st *stream,
               Owned<CUgraphExec_st> &graph) const;

private:
  /// A command is one of these, or the address of the Program to launch.
  enum Transfer : uint8_t { Upload, Copy, Clear };
  static bool isLaunch(uintptr_t command) { return command > Clear; }

  void addTransfer(Transfer kind, Address to, Address from, int64_t bytes);

  std::vector<uintptr_t> commands;
  /// For a transfer its target, source and size. For a launch its workgroups
  /// and a word for each argument.
  std::vector<Address> words;
};

/// Runs batches on one stream, each as a graph once it repeats.
class GraphCache {
public:
  GraphCache(const CudaDriver &driver, CUstream_st *stream)
      : driver(driver), stream(stream) {}

  /// Returns whether a graph ran it.
  bool run(const Batch &batch);

private:
  struct Entry {
    Batch batch;
    /// Null until the commands have come twice.
    Owned<CUgraphExec_st> graph;
    /// The driver's count when the graph was made.
    int64_t frees = 0;
  };

  const CudaDriver &driver;
  CUstream_st *stream;
  /// The last one used comes first. No two have the same commands.
  std::list<Entry> entries;
};

} // namespace llm::runtime::cuda

#endif // LLM_RUNTIME_CUDA_BATCH_H
