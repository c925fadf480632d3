//===- Batch.cpp - Recorded work, and the graphs that replay it -----------===//

#include "CUDA/Batch.h"

#include <algorithm>
#include <bit>
#include <exception>
#include <utility>

namespace llm::runtime::cuda {

constexpr size_t maxGraphs = 16;

void Batch::addTransfer(Transfer kind, Address to, Address from,
                        int64_t bytes) {
  words.insert(words.end(), {to, from, static_cast<Address>(bytes)});
  commands.push_back(kind);
}

void Batch::addUpload(Address to, const char *from, int64_t bytes) {
  addTransfer(Upload, to, std::bit_cast<Address>(from), bytes);
}

void Batch::addCopy(Address to, Address from, int64_t bytes) {
  addTransfer(Copy, to, from, bytes);
}

void Batch::addClear(Address to, int64_t bytes) {
  addTransfer(Clear, to, 0, bytes);
}

void Batch::addLaunch(const Program &program, int64_t groups,
                      std::span<const DeviceSpan> buffers,
                      std::span<const int32_t> scalars) {
  words.push_back(groups);
  for (DeviceSpan buffer : buffers)
    words.push_back(getAddress(buffer));
  // The driver reads a scalar from the start of its word.
  static_assert(std::endian::native == std::endian::little);
  for (int32_t scalar : scalars)
    words.push_back(static_cast<uint32_t>(scalar));
  commands.push_back(std::bit_cast<uintptr_t>(&program));
}

bool Batch::hasLaunch() const {
  return std::ranges::any_of(commands, isLaunch);
}

bool Batch::hasCommandsOf(const Batch &other) const {
  return commands == other.commands;
}

void Batch::clear() {
  commands.clear();
  words.clear();
}

void Batch::issue(const CudaDriver &driver, CUstream_st *stream) const {
  const Address *next = words.data();
  std::vector<void *> arguments;
  bool followsLaunch = false;
  for (uintptr_t command : commands) {
    if (isLaunch(command)) {
      const Program &program = *std::bit_cast<const Program *>(command);
      LaunchAttribute overlap{LaunchAttribute::programmaticSerialization, {1}};
      bool overlaps = followsLaunch && driver.hasDependentLaunch;
      LaunchConfig config{{static_cast<unsigned>(*next++), 1, 1},
                          {program.threads, 1, 1},
                          program.sharedBytes,
                          stream,
                          overlaps ? &overlap : nullptr,
                          overlaps};
      arguments.resize(program.argumentCount);
      for (void *&argument : arguments)
        argument = const_cast<Address *>(next++);
      check(api().cuLaunchKernelEx(&config, program.function, arguments.data(),
                                   nullptr),
            program.action);
    } else {
      Address to = *next++, from = *next++, bytes = *next++;
      if (command == Upload)
        check(api().cuMemcpyHtoDAsync(to, std::bit_cast<const void *>(from),
                                      bytes, stream),
              "copy to the GPU");
      else if (command == Copy)
        check(api().cuMemcpyDtoDAsync(to, from, bytes, stream), "copy");
      else
        check(api().cuMemsetD32Async(to, 0, bytes / sizeof(uint32_t), stream),
              "clear memory");
    }
    followsLaunch = isLaunch(command);
  }
}

void Batch::capture(const CudaDriver &driver, CUstream_st *stream,
                    Owned<CUgraphExec_st> &graph) const {
  // A failure leaves no graph rather than one of other work.
  Owned<CUgraphExec_st> old = std::move(graph);
  check(api().cuStreamBeginCapture(stream, CaptureMode::ThreadLocal),
        "record a graph");
  std::exception_ptr failure;
  try {
    issue(driver, stream);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph_st *handle = nullptr;
  Result result = api().cuStreamEndCapture(stream, &handle);
  Owned<CUgraph_st> captured = driver.own(handle, api().cuGraphDestroy);
  if (failure)
    std::rethrow_exception(failure);
  check(result, "record a graph");

  if (old) {
    UpdateResult details{};
    result = api().cuGraphExecUpdate(old.get(), handle, &details);
    // Some changes, such as that of a clear's size, may need a new graph.
    if (result != Result::GraphUpdateFailure) {
      check(result, "update a graph");
      graph = std::move(old);
      return;
    }
  }
  graph = driver.create("prepare a graph", api().cuGraphExecDestroy,
                        api().cuGraphInstantiateWithFlags, handle, 0);
}

bool GraphCache::run(const Batch &batch) {
  if (!batch.hasLaunch()) {
    batch.issue(driver, stream);
    return false;
  }
  auto entry = std::ranges::find_if(entries, [&](const Entry &known) {
    return known.batch.hasCommandsOf(batch);
  });
  if (entry == entries.end()) {
    batch.issue(driver, stream);
    entries.push_front({batch, nullptr});
    if (entries.size() > maxGraphs)
      entries.pop_back();
    return false;
  }

  entries.splice(entries.begin(), entries, entry);
  if (int64_t frees = driver.frees; std::exchange(entry->frees, frees) != frees)
    entry->graph.reset();
  if (entry->graph && entry->batch.hasArgumentsOf(batch)) {
    check(api().cuGraphLaunch(entry->graph.get(), stream), "launch a graph");
    return true;
  }
  // The GPU does this work while the host prepares the graph for the next time.
  batch.issue(driver, stream);
  entry->batch = batch;
  batch.capture(driver, stream, entry->graph);
  return false;
}

} // namespace llm::runtime::cuda
