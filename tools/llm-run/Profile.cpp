//===- Profile.cpp - llm-run --profile ------------------------------------===//

#include "Profile.h"

#include "Support.h"

#include <nlohmann/json.hpp>

namespace llm::run {

static std::string describe(const LlmProfileEvent &event) {
  nlohmann::json object{{"name", event.name},
                        {"cat", event.ops ? "kernel" : "call"},
                        {"ph", "X"},
                        {"pid", 0},
                        {"tid", 0},
                        {"ts", event.start * 1e6},
                        {"dur", event.seconds * 1e6}};
  if (event.ops)
    object["args"] = {{"ops", event.ops},
                      {"location", event.location},
                      {"rows", event.rows},
                      {"bytes", event.bytes},
                      {"macs", event.macs}};
  return object.dump();
}

Profile::Profile(LlmContext *context, const std::string &tracePath) {
  if (!tracePath.empty())
    trace.emplace(tracePath).write("{\"traceEvents\": [\n");
  auto receive = [](void *self, const LlmProfileEvent *event) {
    static_cast<Profile *>(self)->add(*event);
  };
  check(llmContextSetProfiler(context, receive, this));
}

void Profile::add(const LlmProfileEvent &event) {
  if (trace)
    trace->write(std::exchange(separator, ",\n") + describe(event));
  if (!event.ops) {
    callSeconds += event.seconds;
    return;
  }
  Total &total = totals[{event.name, event.rows > 1}];
  if (total.runs++ == 0) {
    total.ops = event.ops;
    total.location = event.location;
  }
  total.rows += event.rows;
  total.seconds += event.seconds;
  total.bytes += event.bytes;
  total.macs += event.macs;
}

void Profile::finish() {
  if (trace) {
    trace->write("\n]}\n");
    trace->commit();
  }

  std::multimap<double, const decltype(totals)::value_type *, std::greater<>>
      slowest;
  for (const auto &entry : totals)
    slowest.emplace(entry.second.seconds, &entry);
  auto printTime = [&](double seconds) {
    std::fprintf(stderr, "%10.3f %5.1f%%", seconds * 1e3,
                 seconds > 0 ? 100 * seconds / callSeconds : 0);
  };

  std::fprintf(stderr, "%10s %6s %7s %6s %7s %8s  %s\n", "ms", "share", "runs",
               "rows", "GB/s", "GMAC/s", "kernel (ops) at its first place");
  double outside = callSeconds;
  for (auto [seconds, entry] : slowest) {
    const auto &[key, total] = *entry;
    double perNanosecond = seconds > 0 ? 1e-9 / seconds : 0;
    printTime(seconds);
    std::fprintf(stderr, " %7jd %6jd %7.2f %8.2f  %s (%s) at %s\n",
                 intmax_t{total.runs}, intmax_t{total.rows / total.runs},
                 total.bytes * perNanosecond, total.macs * perNanosecond,
                 key.first.c_str(), total.ops.c_str(), total.location.c_str());
    outside -= seconds;
  }
  printTime(outside);
  std::fprintf(stderr, "%32s  outside kernels\n", "");
}

} // namespace llm::run
