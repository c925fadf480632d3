// Entry points for streams, graphs and events.

#include "Driver/Driver.h"

#include <algorithm>
#include <chrono>
#include <utility>

using namespace fakecuda;

namespace {

struct Graph : Object {
  const char *getKind() const override { return "graph"; }
  std::vector<Command> commands;
};

struct ExecutableGraph : Object {
  const char *getKind() const override { return "executable graph"; }
  std::vector<Command> commands;
};

using Clock = std::chrono::steady_clock;

struct Event : Object {
  const char *getKind() const override { return "event"; }
  /// Shared with the stream, which may reach it after the event is destroyed.
  std::shared_ptr<std::optional<Clock::time_point>> time;
};

struct UpdateResult {
  enum { Success = 0, TopologyChanged = 2, ParametersChanged = 5 } result;
  Handle node, fromNode;
};

enum { NonBlockingStream = 1 };

Stream &getIdleStream(Driver &driver, Handle handle) {
  Stream &stream = driver.get<Stream>(handle);
  if (stream.capture) {
    stream.capture->invalidated = true;
    fail(Result::CaptureUnsupported, "the stream is being captured");
  }
  return stream;
}

} // namespace

void Stream::enqueue(Command command) {
  if (capture && capture->invalidated)
    throw Error{Result::CaptureInvalidated, ""};
  if (capture)
    note("captured");
  (capture ? capture->commands : pending).push_back(std::move(command));
}

void Stream::drain() {
  Driver &driver = getDriver();
  bool followsKernel = false;
  for (Command &command : std::exchange(pending, {})) {
    if (driver.fault != Result::Success)
      return;
    bool overlaps = followsKernel && command.dependent;
    driver.chain += !overlaps;
    try {
      command.run(overlaps);
    } catch (const Error &error) {
      report(error.message);
      driver.fault = error.result;
    }
    followsKernel = command.kind == Command::Kernel;
  }
}

FAKE_CUDA_API cuStreamCreate(Handle *stream, unsigned flags) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    require(flags <= NonBlockingStream, "unknown flags");
    *stream = driver.add(std::make_unique<Stream>());
  });
}

FAKE_CUDA_API cuStreamDestroy_v2(Handle stream) {
  return call(__func__, Needs::ContextEvenAfterFault, [&](Driver &driver) {
    getIdleStream(driver, stream).drain();
    driver.destroy<Stream>(stream);
  });
}

FAKE_CUDA_API cuStreamSynchronize(Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    getIdleStream(driver, stream).drain();
    if (driver.fault != Result::Success)
      throw Error{driver.fault, ""};
  });
}

FAKE_CUDA_API cuStreamBeginCapture_v2(Handle handle, unsigned mode) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    require(mode <= 2, "unknown mode");
    Stream &stream = driver.get<Stream>(handle);
    if (stream.capture)
      fail(Result::IllegalState, "the stream is being captured already");
    stream.capture = Stream::Capture{{}, std::this_thread::get_id(), false};
  });
}

FAKE_CUDA_API cuStreamEndCapture(Handle handle, Handle *result) {
  // The capture ends even if the call fails.
  std::optional<Stream::Capture> capture;
  auto end = [&](Driver &driver) {
    *result = 0;
    capture = std::exchange(driver.get<Stream>(handle).capture, std::nullopt);
    if (!capture || capture->thread != std::this_thread::get_id())
      fail(Result::IllegalState, "this thread is not capturing the stream");
  };
  auto makeGraph = [&](Driver &driver) {
    if (capture->invalidated)
      throw Error{Result::CaptureInvalidated, ""};
    note("nodes=" + std::to_string(capture->commands.size()));
    auto graph = std::make_unique<Graph>();
    graph->commands = std::move(capture->commands);
    *result = driver.add(std::move(graph));
  };
  return call(__func__, Needs::ContextEvenAfterFault, makeGraph, end);
}

FAKE_CUDA_API cuGraphDestroy(Handle graph) {
  return call(__func__, Needs::Init,
              [&](Driver &driver) { driver.destroy<Graph>(graph); });
}

FAKE_CUDA_API cuGraphInstantiateWithFlags(Handle *result, Handle graph,
                                          uint64_t flags) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    require(!flags, "unknown flags");
    auto executable = std::make_unique<ExecutableGraph>();
    executable->commands = driver.get<Graph>(graph).commands;
    *result = driver.add(std::move(executable));
  });
}

FAKE_CUDA_API cuGraphExecUpdate_v2(Handle executable, Handle graph,
                                   UpdateResult *details) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    std::vector<Command> &old =
        driver.get<ExecutableGraph>(executable).commands;
    const std::vector<Command> &commands = driver.get<Graph>(graph).commands;
    auto agreeIn = [&](auto field) {
      return std::ranges::equal(old, commands, {}, field, field);
    };
    // A driver may refuse a clear of another size.
    *details = {!agreeIn(&Command::kind) || !agreeIn(&Command::dependent)
                    ? UpdateResult::TopologyChanged
                : !agreeIn(&Command::bytes) ? UpdateResult::ParametersChanged
                                            : UpdateResult::Success,
                0, 0};
    if (details->result != UpdateResult::Success)
      throw Error{Result::GraphUpdateFailure, ""};
    old = commands;
  });
}

FAKE_CUDA_API cuGraphLaunch(Handle executable, Handle handle) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    Stream &stream = getIdleStream(driver, handle);
    const auto &commands = driver.get<ExecutableGraph>(executable).commands;
    note("nodes=" + std::to_string(commands.size()));
    // A graph overlaps nothing outside it.
    Command boundary{Command::Marker, [](bool) {}};
    stream.enqueue(boundary);
    for (const Command &command : commands)
      stream.enqueue(command);
    stream.enqueue(boundary);
  });
}

FAKE_CUDA_API cuGraphExecDestroy(Handle executable) {
  return call(__func__, Needs::Init, [&](Driver &driver) {
    driver.destroy<ExecutableGraph>(executable);
  });
}

FAKE_CUDA_API cuEventCreate(Handle *event, unsigned flags) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    require(!flags, "unknown flags");
    *event = driver.add(std::make_unique<Event>());
  });
}

FAKE_CUDA_API cuEventRecord(Handle event, Handle stream) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    auto time = std::make_shared<std::optional<Clock::time_point>>();
    driver.get<Event>(event).time = time;
    getIdleStream(driver, stream).enqueue({Command::Marker, [time](bool) {
                                             *time = Clock::now();
                                           }});
  });
}

FAKE_CUDA_API cuEventElapsedTime(float *milliseconds, Handle start,
                                 Handle end) {
  return call(__func__, Needs::Context, [&](Driver &driver) {
    auto getTime = [&](Handle event) {
      auto time = driver.get<Event>(event).time;
      if (!time || !*time)
        fail(Result::NotReady, "no wait has followed the event's recording");
      return **time;
    };
    *milliseconds =
        std::chrono::duration<float, std::milli>(getTime(end) - getTime(start))
            .count();
  });
}

FAKE_CUDA_API cuEventDestroy_v2(Handle event) {
  return call(__func__, Needs::Init,
              [&](Driver &driver) { driver.destroy<Event>(event); });
}
