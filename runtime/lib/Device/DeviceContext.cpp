//===- DeviceContext.cpp - The device services of a context ---------------===//

#include "Device/DeviceContext.h"

#include "Error.h"
#include "Tensor.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

namespace llm::runtime {

/// Programs find their buffers at multiples of this, and read up to the next.
constexpr int64_t granule = 16;
constexpr int64_t firstArenaBytes = int64_t{4} << 20;

DeviceContext::DeviceContext(Device &device)
    : device(device), bufferLimit(device.getCode().needs.bufferBytes),
      placeholder(device.allocate(granule, "empty tensors")),
      temporaries(
          [&device](int64_t bytes) {
            return device.allocate(bytes, "tensors");
          },
          Device::alignment, firstArenaBytes,
          device.getAdapter().maxAllocationBytes / 2),
      queue(device.createQueue()), uses(device.getCode().programs.size()) {}

void DeviceContext::release(void *memory) noexcept {
  // A recording lacks the uploads, so nothing may overwrite what they brought.
  if (!recording)
    temporaries.release(memory);
}

template <typename Work>
void DeviceContext::enqueue(Work work) {
  work();
  if (recording)
    recording->emplace_back(work);
}

void DeviceContext::copySpan(DeviceSpan to, DeviceSpan from) {
  enqueue([=, this] { queue->copy(to, from); });
}

void DeviceContext::beginCall() {
  ++calls;
  // Only buffers of one arena can share a binding without copies.
  temporaries.merge();
}

void DeviceContext::copy(void *to, const void *from, int64_t bytes) {
  if (bytes == 0)
    return;
  if (!Device::isAddress(from))
    queue->upload(device.resolve(to, bytes), static_cast<const char *>(from));
  else if (!Device::isAddress(to))
    queue->download(static_cast<char *>(to), device.resolve(from, bytes));
  else if (to != from)
    copySpan(device.resolve(to, bytes), device.resolve(from, bytes));
}

void DeviceContext::clear(void *to, int64_t bytes) {
  if (bytes != 0)
    enqueue([this, span = device.resolve(to, alignTo(bytes, granule))] {
      queue->clear(span);
    });
}

void DeviceContext::gather(const Kernel &kernel, size_t begin, size_t end) {
  int64_t total = 0;
  size_t first = gathered.size();
  for (size_t index = begin; index < end; ++index) {
    DeviceSpan &span = spans[index];
    if (!span.bytes)
      continue;
    // A buffer that is passed twice must stay one buffer.
    auto same = std::ranges::find(gathered.begin() + std::ptrdiff_t(first),
                                  gathered.end(), span, &Gathered::original);
    if (same == gathered.end()) {
      same = gathered.insert(same, {span, {nullptr, total, span.bytes}, false});
      total += alignTo(span.bytes, granule);
    }
    same->isWritten |= kernel.buffers[index].writes;
    span = same->copy;
  }
  if (total > device.getAdapter().offers.bufferBytes)
    fail(LLM_EXECUTION_FAILED, kernel.file, ": tensors of ", total,
         " bytes share a binding, and '", device.getAdapter().name, "' allows ",
         device.getAdapter().offers.bufferBytes,
         "; pass fewer tokens at once (--chunk)");

  scratch.push_back(temporaries.allocate(total));
  DeviceSpan whole = device.resolve(scratch.back(), total);
  auto place = [&](DeviceSpan &span) {
    span = {whole.buffer, whole.offset + span.offset, span.bytes};
  };
  std::ranges::for_each(std::span(spans).subspan(begin, end - begin), place);
  for (Gathered &buffer : std::span(gathered).subspan(first)) {
    place(buffer.copy);
    copySpan(buffer.copy, buffer.original);
  }
  ++gatherCount;
}

void DeviceContext::fitBinding(const Kernel &kernel, size_t begin, size_t end) {
  std::span members = std::span(spans).subspan(begin, end - begin);
  auto isEmpty = [](DeviceSpan span) { return span.bytes == 0; };
  auto anchor = std::ranges::find_if_not(members, isEmpty);
  if (anchor == members.end()) {
    std::ranges::fill(members, device.resolve(placeholder.get(), granule));
    return;
  }

  int64_t low = anchor->offset, high = 0;
  bool isTogether = true;
  for (DeviceSpan span : members) {
    if (isEmpty(span))
      continue;
    isTogether &= span.buffer == anchor->buffer;
    low = std::min(low, span.offset);
    high = std::max(high, alignTo(span.end(), granule));
  }
  const Adapter &adapter = device.getAdapter();
  low -= low % adapter.bindingAlignment;
  if (!isTogether || high - low > adapter.offers.bufferBytes)
    gather(kernel, begin, end);

  std::ranges::replace_if(members, isEmpty, DeviceSpan(*anchor));
}

DeviceContext::Use &DeviceContext::getUse(int64_t program) {
  if (program < 0 || program >= std::ssize(uses) || !uses[program].program) {
    const Device::Program &compiled = device.getProgram(program);
    uses[program].program = &compiled;
  }
  return uses[program];
}

void DeviceContext::launch(int64_t index, int64_t groups,
                           const LlmRange *buffers, const int32_t *scalars) {
  if (groups == 0)
    return;
  Use &use = getUse(index);
  const Device::Program &program = *use.program;
  const Kernel &kernel = *program.kernel;
  if (groups < 0 || groups > INT32_MAX)
    fail(LLM_EXECUTION_FAILED, kernel.file, ": cannot launch ", groups,
         " workgroups");

  spans.resize(kernel.buffers.size());
  // This is most of the host's time in a step, so the usual case is kept short.
  bool fits = kernel.getBindingCount() == std::ssize(spans);
  for (size_t position = 0; position < spans.size(); ++position) {
    auto [address, bytes] = buffers[position];
    DeviceSpan span = bytes ? device.resolve(address, bytes) : DeviceSpan{};
    if (bytes > bufferLimit)
      fail(LLM_EXECUTION_FAILED, kernel.file, ": a tensor of ", bytes,
           " bytes is over the limit of ", bufferLimit, " for the device '",
           device.getCode().name,
           "'; use fewer tokens, or compile for a device with larger buffers");
    if (span.offset % granule != 0)
      fail(LLM_BAD_BUNDLE, kernel.file, ": a buffer does not start at a ",
           "multiple of ", granule, " bytes");
    spans[position] = span;
    fits &= bytes != 0 && bytes <= bufferLimit - 2 * Device::alignment;
  }

  gathered.clear();
  scratch.clear();
  for (size_t begin = 0, end = 1; !fits && begin < spans.size(); ++end)
    if (end == spans.size() ||
        kernel.buffers[end].binding != kernel.buffers[begin].binding) {
      fitBinding(kernel, begin, end);
      begin = end;
    }
  for (DeviceSpan &span : spans)
    span.bytes = alignTo(span.bytes, granule);

  std::span values(scalars, kernel.scalars);
  queue->launch(*program.compiled, groups, spans, values);
  if (recording)
    recording->emplace_back(
        [this, &program, groups, spans = spans,
         values = std::vector(values.begin(), values.end())] {
          queue->launch(*program.compiled, groups, spans, values);
        });
  ++use.launches;

  for (const Gathered &buffer : gathered)
    if (buffer.isWritten)
      copySpan(buffer.original, buffer.copy);
  for (void *memory : scratch)
    release(memory);
}

std::vector<double> DeviceQueue::time(const std::function<void()> &enqueue,
                                      int rounds) {
  std::vector<double> seconds(rounds);
  for (double &round : seconds) {
    auto start = std::chrono::steady_clock::now();
    enqueue();
    finish();
    round =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
  }
  return seconds;
}

double DeviceContext::time(const std::function<void()> &call, int rounds) {
  recording.emplace();
  try {
    call();
  } catch (...) {
    recording.reset();
    throw;
  }
  std::vector<std::function<void()>> work = *std::exchange(recording, {});
  if (work.empty())
    fail(LLM_INVALID_ARGUMENT, "the call gave the device no work to time");
  std::vector<double> seconds = queue->time(
      [&] {
        for (const std::function<void()> &step : work)
          step();
      },
      rounds);
  std::ranges::sort(seconds);
  return (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2;
}

double DeviceContext::measureBandwidth() {
  // Far more than a GPU's caches hold.
  int64_t bytes = std::min({int64_t{512} << 20, device.getFreeBytes() / 4,
                            device.getAdapter().maxAllocationBytes / 2});
  constexpr int rounds = 4, copies = 8;
  std::array memory = {device.allocate(bytes, "measuring bandwidth"),
                       device.allocate(bytes, "measuring bandwidth")};
  clear(memory[0].get(), bytes);
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int round = 0; round < rounds; ++round) {
    auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < copies; ++index)
      copy(memory[1 - index % 2].get(), memory[index % 2].get(), bytes);
    finish();
    best = std::min<decltype(best)>(best,
                                    std::chrono::steady_clock::now() - start);
  }
  return 2.0 * copies * static_cast<double>(bytes) / best.count();
}

std::string DeviceContext::report() const {
  using Document = nlohmann::ordered_json;
  Document kernels = Document::array();
  for (auto [program, launches] : uses) {
    if (!launches)
      continue;
    const Kernel &kernel = *program->kernel;
    kernels.push_back(
        {{"file", kernel.file.substr(kernel.file.rfind("kernels/"))},
         {"matrix", kernel.matrix},
         {"launches", launches}});
  }
  return Document{{"kind", device.getCode().kind},
                  {"name", device.getAdapter().name},
                  {"subgroup_size", device.getAdapter().subgroupSize},
                  {"calls", calls},
                  {"submissions", queue->submissions},
                  {"replays", queue->replays},
                  {"gathers", gatherCount},
                  {"allocations", device.getAllocationCount()},
                  {"memory_bytes", device.getUsedBytes()},
                  {"kernels", kernels}}
      .dump(-1, ' ', false, Document::error_handler_t::replace);
}

} // namespace llm::runtime
