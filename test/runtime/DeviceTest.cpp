//===- DeviceTest.cpp - The device services, on OpenCL --------------------===//
//
// OpenCL takes a program as text, so these tests can place its buffers in ways
// that the compiler rarely does.
//
//===----------------------------------------------------------------------===//

#include "MockBundle.h"

#include "Device/DeviceContext.h"
#include "Error.h"

#include <numeric>
#include <random>

using namespace llm::runtime;

namespace {

using Values = std::vector<int32_t>;

constexpr int64_t threads = 4;
constexpr const char *addSource = R"(
kernel void run(global const int *a, uint aAt, global const int *b, uint bAt,
                global int *sum, uint sumAt, int count, int bCount) {
  int i = get_global_id(0);
  if (i < count)
    sum[sumAt / 4 + i] = a[aAt / 4 + i] + (i < bCount ? b[bAt / 4 + i] : 1000);
})";

Values countUp(size_t count, int32_t first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Whether `action` fails with `text` in its message.
template <typename Action>
testing::AssertionResult refuses(Action action, const std::string &text) {
  try {
    action();
  } catch (const Error &error) {
    return testing::AssertionResult(std::string(error.what()).find(text) !=
                                    std::string::npos)
           << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

struct DeviceTest : MockBundle {
  /// The last two of the program's three buffers share a binding.
  void open(const std::string &source = addSource,
            LlmBundleOptions options = {}) {
    write("kernels/add.cl", source);
    code = {"opencl",
            "opencl",
            {.architecture = {}, .features = {}, .bufferBytes = 1 << 24},
            {}};
    code.programs = {{{{folder / "kernels/add.cl", computeCrc32(source)},
                       threads,
                       2,
                       0,
                       0,
                       {{0, false}, {1, false}, {1, true}},
                       {}}}};
    device = std::make_unique<Device>(code, options, folder);
    services = std::make_unique<DeviceContext>(*device);
  }

  LlmRange put(const Values &values, void *at = nullptr) const {
    int64_t bytes = 4 * std::ssize(values);
    LlmRange range{at ? at : services->allocate(bytes), bytes};
    services->copy(range.address, values.data(), bytes);
    return range;
  }

  Values get(LlmRange range) const {
    Values values(range.bytes / 4);
    services->copy(values.data(), range.address, range.bytes);
    return values;
  }

  void add(LlmRange a, LlmRange b, LlmRange sum) const {
    std::array buffers = {a, b, sum};
    std::array scalars = {int32_t(a.bytes / 4), int32_t(b.bytes / 4)};
    services->launch(0, (scalars[0] + threads - 1) / threads, buffers.data(),
                     scalars.data());
  }

  bool reports(const std::string &text) const {
    return services->report().find(text) != std::string::npos;
  }

  DeviceCode code;
  std::unique_ptr<Device> device;
  std::unique_ptr<DeviceContext> services;
};

TEST_F(DeviceTest, TemporariesShareABindingWithoutCopies) {
  open();
  LlmRange sum = put({0, 0, 0, 9});
  add(put({1, 2, 3}), put({10, 20, 30}), sum);
  EXPECT_EQ(get(sum), (Values{11, 22, 33, 9}));
  EXPECT_TRUE(reports(R"("submissions":1,"replays":0,"gathers":0)"));
}

TEST_F(DeviceTest, GathersBuffersThatLieApartAndCopiesBackOnlyTheirBytes) {
  open();
  std::shared_ptr<char> apart = device->allocate(32, "a test");
  LlmRange all = put(countUp(8, 100), apart.get());
  add(put({1, 2}), put({10, 20}), {apart.get() + 16, 12});
  EXPECT_EQ(get(all), (Values{100, 101, 102, 103, 11, 22, 106, 107}));
  EXPECT_TRUE(reports(R"("gathers":1)"));
}

TEST_F(DeviceTest, TakesEmptyBuffersAndNoWorkgroups) {
  open();
  LlmRange none{nullptr, 0}, sum = put({0, 0});
  add(none, none, none);
  add(put({1, 2}), none, sum);
  EXPECT_EQ(get(sum), (Values{1001, 1002}));
  services->clear(sum.address, sum.bytes);
  EXPECT_EQ(get(sum), (Values{0, 0}));
}

TEST_F(DeviceTest, RandomChainsOfLaunchesMatchTheHost) {
  open();
  std::minstd_rand random(1);
  for (size_t count : {1, 5, 300000, 700000}) {
    services->beginCall();
    std::shared_ptr<char> apart =
        device->allocate(4 * int64_t(count), "a test");
    std::vector<Values> values;
    std::vector<LlmRange> ranges;
    for (int index = 0; index < 4; ++index) {
      values.push_back(countUp(count, index));
      ranges.push_back(put(values.back(), index ? nullptr : apart.get()));
    }
    for (int step = 0; step < 8; ++step) {
      size_t a = random() % 4, b = random() % 4, sum = random() % 4;
      add(ranges[a], ranges[b], ranges[sum]);
      for (size_t index = 0; index < count; ++index)
        values[sum][index] = values[a][index] + values[b][index];
    }
    for (int index = 0; index < 4; ++index)
      EXPECT_TRUE(get(ranges[index]) == values[index]) << count;
  }
}

TEST_F(DeviceTest, RefusesRangesThatItCannotBind) {
  open();
  LlmRange good = put({1, 2, 3, 4, 5, 6, 7, 8});
  char *start = static_cast<char *>(good.address);
  Values onHost(4);
  LlmRange large{services->allocate(1 << 25), 1 << 25};
  auto use = [&](LlmRange b) { return [=, this] { add(good, b, good); }; };
  EXPECT_TRUE(refuses(use({onHost.data(), 16}), "the host's memory"));
  EXPECT_TRUE(refuses(use({start + 4, 16}), "multiple of 16"));
  EXPECT_TRUE(refuses(use({start, 1 << 23}), "outside the device's memory"));
  EXPECT_TRUE(refuses(use(large), "over the limit of 16777216"));
}

TEST_F(DeviceTest, StaysWithinItsMemoryLimit) {
  LlmBundleOptions options{};
  options.gpuMemoryBytes = 1 << 20;
  open(addSource, options);
  EXPECT_TRUE(refuses([&] { services->allocate(1 << 20); }, "out of memory"));
  EXPECT_EQ(get(put({7})), Values{7});
}

TEST_F(DeviceTest, ShowsTheCompilersLog) {
  open("kernel void run() { undeclared = 1; }");
  LlmRange one = put({1});
  EXPECT_TRUE(refuses([&] { add(one, one, one); }, "'undeclared'"));
}

TEST_F(DeviceTest, RefusesAKernelWithOtherArguments) {
  open("kernel void run(int x) {}");
  LlmRange one = put({1});
  EXPECT_TRUE(refuses([&] { add(one, one, one); }, "has 1 arguments"));
}

} // namespace
