//===- Queue.cpp - Work for a CUDA stream ---------------------------------===//
//
// Work is recorded until the host needs a result. The uploads before it and the
// download after it stay outside, so a model's step is a graph of kernels only.
//
//===----------------------------------------------------------------------===//

#include "CUDA/Batch.h"

#include "Tensor.h"

#include <cstring>
#include <utility>

namespace llm::runtime::cuda {
namespace {

/// Copies that fit go through pinned memory, which graphs can read.
constexpr int64_t stagingBytes = int64_t{4} << 20;
constexpr size_t maxBatchCommands = 8192;

class Queue : public DeviceQueue {
public:
  explicit Queue(const CudaDriver &driver)
      : driver(driver),
        staging(driver.create("pin memory", api().cuMemFreeHost,
                              api().cuMemAllocHost, stagingBytes)),
        stream(driver.create("create a stream", api().cuStreamDestroy,
                             api().cuStreamCreate, nonBlockingStream)),
        graphs(driver, stream.get()) {}
  ~Queue() override { driver.release(api().cuStreamSynchronize, stream.get()); }

  void upload(DeviceSpan to, const char *from) override {
    char *staged = stage(to.bytes);
    if (staged)
      std::memcpy(staged, from, to.bytes);
    if (staged && !batch.empty()) {
      batch.addUpload(getAddress(to), staged, to.bytes);
      return;
    }
    submitThen([&] {
      check(api().cuMemcpyHtoDAsync(getAddress(to), staged ? staged : from,
                                    to.bytes, stream.get()),
            "copy to the GPU");
    });
    if (!staged)
      finish();
  }

  void download(char *to, DeviceSpan from) override {
    char *staged = stage(from.bytes);
    submitThen([&] {
      check(api().cuMemcpyDtoHAsync(staged ? staged : to, getAddress(from),
                                    from.bytes, stream.get()),
            "copy to the host");
    });
    finish();
    if (staged)
      std::memcpy(to, staged, from.bytes);
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    makeRoom();
    batch.addCopy(getAddress(to), getAddress(from), to.bytes);
  }

  void clear(DeviceSpan span) override {
    makeRoom();
    batch.addClear(getAddress(span), span.bytes);
  }

  void launch(const DeviceProgram &program, int64_t groups,
              std::span<const DeviceSpan> buffers,
              std::span<const int32_t> scalars) override {
    makeRoom();
    batch.addLaunch(static_cast<const Program &>(program), groups, buffers,
                    scalars);
  }

  void finish() override {
    if (!hasWork && batch.empty())
      return;
    submitThen([&] {
      ++submissions;
      check(api().cuStreamSynchronize(stream.get()), "finish work");
    });
    becomeIdle();
  }

  std::vector<double> time(const std::function<void()> &enqueue,
                           int rounds) override;

private:
  /// Pinned memory until the next wait, or null if there is too little.
  char *stage(int64_t bytes) {
    if (bytes > stagingBytes - stagedBytes)
      return nullptr;
    return static_cast<char *>(staging.get()) +
           std::exchange(stagedBytes, stagedBytes + alignTo(bytes, 64));
  }

  void makeRoom() {
    if (batch.size() >= maxBatchCommands && !isTiming)
      submitThen([] {});
  }

  void becomeIdle() {
    batch.clear();
    hasWork = isTiming = false;
    stagedBytes = 0;
  }

  /// Runs `action`, which uses the stream. A failure leaves no work behind.
  template <typename Action>
  void useStream(Action action) try {
    CudaDriver::Scope scope(driver);
    hasWork = true;
    action();
  } catch (...) {
    driver.release(api().cuStreamSynchronize, stream.get());
    becomeIdle();
    throw;
  }

  template <typename Action>
  void submitThen(Action action) {
    useStream([&] {
      replays += graphs.run(batch);
      batch.clear();
      action();
    });
  }

  const CudaDriver &driver;
  Owned<void> staging;
  Owned<CUstream_st> stream;
  GraphCache graphs;
  Batch batch;
  int64_t stagedBytes = 0;
  bool hasWork = false, isTiming = false;
};

std::vector<double> Queue::time(const std::function<void()> &enqueue,
                                int rounds) {
  finish();
  Owned<CUgraphExec_st> graph;
  std::vector<Owned<CUevent_st>> events(rounds + 1);
  for (Owned<CUevent_st> &event : events)
    event = driver.create("create an event", api().cuEventDestroy,
                          api().cuEventCreate, 0);
  useStream([&] {
    isTiming = true;
    enqueue();
    batch.capture(driver, stream.get(), graph);
    batch.clear();
    // The first round warms up. No round waits for the host.
    for (Owned<CUevent_st> &event : events) {
      check(api().cuGraphLaunch(graph.get(), stream.get()), "launch a graph");
      check(api().cuEventRecord(event.get(), stream.get()), "record an event");
    }
  });
  finish();

  CudaDriver::Scope scope(driver);
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    float milliseconds = 0;
    check(api().cuEventElapsedTime(&milliseconds, events[round].get(),
                                   events[round + 1].get()),
          "time a graph");
    seconds.push_back(milliseconds / 1e3);
  }
  return seconds;
}

} // namespace

std::unique_ptr<DeviceQueue> CudaDriver::createQueue() {
  return std::make_unique<Queue>(*this);
}

} // namespace llm::runtime::cuda
