//===- BundleTest.cpp - Loading bundles and calling functions -------------===//

#include "MockBundle.h"

#include "Error.h"
#include "Host.h"

#include <climits>
#include <cmath>
#include <ctime>

using namespace llm::runtime;

namespace {

struct BundleTest : MockBundle {
  LlmStatus call(const char *function, LlmTensor input) {
    return llmContextCall(context, function, &input, 1, &output, 1);
  }
  LlmStatus grab(int64_t bytes) {
    return call("grab", {LLM_I64, 0, {&bytes, {}}});
  }
  float getOutput(int index) const {
    return static_cast<const float *>(output.buffer.data)[index];
  }

  LlmTensor output{};
};

TEST_F(BundleTest, CallsWithMappedWeights) {
  ASSERT_OK(load());
  std::vector<float> x(400);
  for (int i = 0; i < 400; ++i)
    x[i] = static_cast<float>(i);
  ASSERT_OK(call("scale", {LLM_F32, 2, {x.data(), {100, 4}}}));
  ASSERT_EQ(output.buffer.shape[0], 100);
  for (int i = 0; i < 400; ++i)
    ASSERT_EQ(getOutput(i), i * (i % 4 + 1));
}

TEST_F(BundleTest, WeightlessBundleNeedsRandomWeights) {
  edit("manifest.json", "\"weights.safetensors\"", "null");
  EXPECT_TRUE(failsWith(load(), LLM_BAD_BUNDLE, "--random-weights"));
  LlmBundleOptions options{};
  options.randomWeights = true;
  ASSERT_OK(load(options));
  std::vector<float> ones(4, 1);
  ASSERT_OK(call("scale", {LLM_F32, 2, {ones.data(), {1, 4}}}));
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(std::ilogb(getOutput(i)), -7);
  EXPECT_NE(getOutput(0), getOutput(2));
}

TEST_F(BundleTest, ChecksArguments) {
  ASSERT_OK(load());
  EXPECT_TRUE(failsWith(call("scale", {LLM_F32, 2, {nullptr, {3, 5}}}),
                        LLM_INVALID_ARGUMENT, "f32[?, 4], not f32[3, 5]"));
  EXPECT_TRUE(failsWith(call("scale", {LLM_F16, 2, {nullptr, {3, 4}}}),
                        LLM_INVALID_ARGUMENT, "not f16[3, 4]"));
  EXPECT_TRUE(failsWith(call("scale", {LLM_F32, 2, {nullptr, {-3, 4}}}),
                        LLM_INVALID_ARGUMENT, "not f32[-3, 4]"));
  EXPECT_TRUE(failsWith(call("forward", {}), LLM_INVALID_ARGUMENT,
                        "7 input(s) and 3 output(s), not 1 and 1"));
  EXPECT_TRUE(failsWith(call("g", {}), LLM_INVALID_ARGUMENT,
                        "no function 'g'; the bundle has scale, grab"));
}

TEST_F(BundleTest, RecoversFromFailedAllocation) {
  ASSERT_OK(load());
  for (int64_t bytes : {int64_t{-1}, int64_t{1} << 60, INT64_MAX})
    EXPECT_TRUE(
        failsWith(grab(bytes), LLM_OUT_OF_MEMORY, std::to_string(bytes)));
  ASSERT_OK(grab(100));
  void *first = output.buffer.data;
  ASSERT_OK(grab(200));
  EXPECT_EQ(output.buffer.data, first) << "a call frees the last one's outputs";
}

struct Damage {
  const char *file;
  std::string from, to;
  const char *message;
};

struct DamageTest : MockBundle, testing::WithParamInterface<Damage> {};

TEST_P(DamageTest, IsRefused) {
  edit(GetParam().file, GetParam().from, GetParam().to);
  EXPECT_TRUE(failsWith(load(), LLM_BAD_BUNDLE, GetParam().message));
}

constexpr const char *manifest = "manifest.json";
constexpr const char *weights = "weights.safetensors";
const std::vector<Damage> damages = {
    {manifest, ": 1,", ": 3,",
     "version 3 and this runtime reads up to version 2"},
    {manifest, "{", "", "manifest.json: not valid JSON"},
    {manifest, "[]", std::string(100000, '['), "nested deeper than 32"},
    {manifest, "\"library\"", "\"l\"", "the top level has no \"library\""},
    {manifest, "\"generic\"", "1", "target.cpu must be a string"},
    {manifest, "[]", "{}", "target.features must be an array"},
    {manifest, "64,", "-64,", "weights[0].bytes must be an integer from 0"},
    {manifest, "64,", "6.4,", "weights[0].bytes must be an integer"},
    {manifest, "\"f32\"", "\"f33\"", "unknown type \"f33\""},
    {manifest, "[-1, 4]", "[1,1,1,1,1,1,1,1,1]", "more than 8 axes"},
    {manifest, "model.so", "../model.so", "must name a file in the bundle"},
    {manifest, "model.so", "other.so", "other.so: cannot open"},
    {manifest, "\"triple\": \"", "\"triple\": \"mips-", "is for mips-"},
    {manifest, "\"cpu\"}", "\"tpu\"}", "for the device 'tpu'"},
    {manifest, "l\": \"grab", "l\": \"gone", "the symbol 'gone' is missing"},
    {manifest, "mockCode", "oldCode", "is of another compilation"},
    {manifest, "n\": \"forward", "n\": \"gone", "missing function \"gone\""},
    {manifest, "n\": \"forward", "n\": \"scale", "signature of a model"},
    {manifest, ": 16,", ": 17,", "signature of a model with 17"},
    {manifest, "size\": 4", "size\": 0", "model.page_size must be"},
    {manifest, "64,", "128,", "'w' has 64 bytes and the manifest says 128"},
    {weights, "\"w\"", "\"v\"", "the tensor 'w' is missing"},
    {weights, "[0, 64]", "[0    ]", "must have two elements"},
    {weights, "[0, 64]", "[1, 65]", "cut off at byte 192"},
    {weights, "x", "text", "not a safetensors file"},
};
INSTANTIATE_TEST_SUITE_P(Bundle, DamageTest, testing::ValuesIn(damages));

TEST_F(BundleTest, RefusesFilesThatAreCutOff) {
  for (const char *file : {weights, "model.so", manifest})
    for (int eighths : {7, 4, 1, 0}) {
      auto size = std::filesystem::file_size(folder / file);
      std::filesystem::resize_file(folder / file, size * eighths / 8);
      EXPECT_TRUE(failsWith(load(), LLM_BAD_BUNDLE, file));
    }
}

TEST_F(BundleTest, RefusesAHugeArrayQuickly) {
  std::string objects = "[{}";
  for (int i = 0; i < 1 << 18; ++i)
    objects += ",{}";
  edit(manifest, "[]", objects + "]");
  std::clock_t start = std::clock();
  EXPECT_TRUE(failsWith(load(), LLM_BAD_BUNDLE,
                        "features is over the limit of 262144 elements"));
  EXPECT_LT(std::clock() - start, 5 * CLOCKS_PER_SEC);
}

TEST(HostTest, NamesBothSidesAndTheFix) {
  auto getRefusal = [](const Host &host, const Target &target) -> std::string {
    try {
      host.checkRuns(target, "B");
      return "";
    } catch (const Error &error) {
      return error.what();
    }
  };
  Host nehalem{"x86_64", Platform::Linux, {"avx", "avx2", "fma"}};
  Host mac{"aarch64", Platform::MacOS, {}};
  std::string fix = "; compile it for this machine with `llmc compile MODEL "
                    "--target host --cpu native`";
  EXPECT_EQ(getRefusal(nehalem, {"x86_64-pc-linux-gnu", "a", {"sse3"}}), "");
  EXPECT_EQ(getRefusal(mac, {"arm64-apple-macosx", "a", {}}), "");
  EXPECT_EQ(getRefusal(nehalem,
                       {"x86_64-pc-linux-gnu", "a", {"avx2", "sse3", "fma"}}),
            "B: the bundle is for the CPU 'a' and needs avx2, fma, which this "
            "x86_64 CPU lacks" +
                fix);
  EXPECT_EQ(getRefusal(mac, {"aarch64-linux-android", "a", {}}),
            "B: the bundle is for aarch64-linux-android and this process is "
            "aarch64 on macOS" +
                fix);

  const std::vector<std::pair<Platform, std::string>> triples = {
      {Platform::Android, "aarch64-unknown-linux-android24"},
      {Platform::Linux, "aarch64-unknown-linux-gnu"},
      {Platform::IOSSimulator, "arm64-apple-ios15.0.0-simulator"},
      {Platform::IOS, "arm64-apple-ios15.0.0"},
      {Platform::MacOS, "arm64-apple-macosx12.0.0"}};
  for (const auto &[platform, ownTriple] : triples) {
    Host host{"aarch64", platform, {}};
    for (const auto &[other, triple] : triples)
      EXPECT_EQ(getRefusal(host, {triple, "a", {}}).empty(),
                other == platform ||
                    (other == Platform::Android && platform == Platform::Linux))
          << triple << " on " << ownTriple;
    EXPECT_NE(getRefusal(host, {"aarch64-unknown-freebsd", "a", {}}), "");
  }
  EXPECT_TRUE(getRefusal({"aarch64", Platform::IOS, {}}, {"", "", {}})
                  .ends_with("--target iphone`"));
  EXPECT_TRUE(getRefusal({"x86_64", Platform::Android, {}}, {"", "", {}})
                  .ends_with("--target x86_64-linux-android`"));
}

using CgroupTest = MockBundle;

TEST_F(CgroupTest, TakesTheSmallestQuota) {
  auto readQuota = [&](const char *membership) {
    write("membership", membership);
    return readCgroupQuota(folder / "membership", folder);
  };
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "max 100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/c/cpu.cfs_quota_us", "50000\n");
  write("cpu/c/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(readQuota("0::/\n"), INT_MAX);
  EXPECT_EQ(readQuota("0::/a/b\n"), 3);
  EXPECT_EQ(readQuota("3:cpuset:/c\n2:cpu,cpuacct:/\n"), INT_MAX);
  EXPECT_EQ(readQuota("3:cpuset:/\n2:cpu,cpuacct:/c\n0::/\n"), 1);
}

} // namespace
