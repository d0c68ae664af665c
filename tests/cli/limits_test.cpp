// Past each limit of docs/limits.md comes one line and status 2, in under 1 GB and 10 s of CPU time.
#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

std::string times(int count, std::string_view text) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

class Limits : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "the sanitizers do not fit under these caps";
  }

  int shell(const std::string& command) const {
    const std::string line = fmt::format("cd '{}' && {}", folder.path(), command);
    const int status =
        std::system(line.c_str());  // NOLINT(bugprone-command-processor): the shell sets the caps
    return WEXITSTATUS(status);
  }

  // `feed` is a shell command whose output is standard input.
  ::testing::AssertionResult refused(const std::string& arguments, std::string_view message,
                                     std::string_view feed = "true") const {
    const int status = shell(fmt::format(
        "ulimit -v 1000000 && ulimit -t 10 && ({}) 2>/dev/null | HF_HUB_OFFLINE=1 '{}' {} >out 2>err", feed,
        built_path("racktwin"), arguments));
    const std::string said = read_text_file(folder.path() + "/err");
    if (status == 2 && std::ranges::count(said, '\n') == 1) return contains(said, message);
    return ::testing::AssertionFailure() << arguments << " exited " << status << ": " << said;
  }
  std::string toml(std::string_view text) const { return folder.write("a.toml", text); }

  ScratchFolder folder;
  const std::string replay = "replay qwen3-0.6b --workers tp1 ";
};

TEST_F(Limits, Toml) {
  EXPECT_TRUE(refused("system " + toml("a = " + times(100'000, "[")), "nested"));
  EXPECT_TRUE(refused("system " + toml(times(100'000, "a.") + "a = 1"), "over 200 dots"));
  EXPECT_TRUE(refused("site " + toml("[" + times(40, "a.") + "a]"), "nested over 32"));
  EXPECT_TRUE(refused("job " + toml(times(20'000, "[[op]]\n")), "over 10,000 entries"));
  EXPECT_TRUE(refused("estimate --config " + toml(times(600'000, "#\n")), "over 1 MiB"));
  folder.write("b.toml", "base = \"a.toml\"");
  EXPECT_TRUE(refused("system " + toml("base = \"b.toml\""), "break the circle"));
}

TEST_F(Limits, Json) {
  EXPECT_TRUE(refused("model /dev/stdin", "nested over 100", "yes [ | head -n 100000"));
  EXPECT_TRUE(refused("model /dev/stdin", "over 4 million", "echo [; yes '{},' | head -n 4100000"));
  EXPECT_TRUE(refused("model /dev/stdin", "over 2 million", R"(echo {; yes '"a":1,' | head -n 2100000)"));
  EXPECT_TRUE(refused("model /dev/stdin", "over 10 million", "echo [; yes 1,1,1,1, | head -n 2600000"));
}

TEST_F(Limits, EndlessFiles) {
  EXPECT_TRUE(refused("model /dev/zero", "over 256 MiB"));
  EXPECT_TRUE(refused(replay + "/dev/zero", "not a text file"));
  EXPECT_TRUE(refused(replay + "-", "line is over 64 MiB", "yes 1234567890 | tr -d '\\n'"));
  EXPECT_TRUE(refused(replay + "-", "no header row", "yes"));
  EXPECT_TRUE(refused(replay + "-", "blank lines", "yes ''"));
  EXPECT_TRUE(refused(replay + "-", "no row is usable", "echo time,input,output; yes 1,0,1"));
  EXPECT_TRUE(refused("check -", "5 million lines", "yes"));
  EXPECT_TRUE(refused(replay + "-", "never closed", "echo 'time,input,output'; echo '\"'; yes"));
  EXPECT_TRUE(refused(replay + "-", "10000 columns", "yes , | head -n 20000 | tr -d '\\n'"));
}

TEST_F(Limits, GzipBombs) {
  // 4 GB of rows, in members that are joined end to end.
  ASSERT_EQ(shell("yes 1,1,1 | head -c 16777212 | gzip >part.gz && echo time,input,output | gzip >bomb.gz && "
                  "for each in $(seq 256); do cat part.gz; done >>bomb.gz"),
            0);
  EXPECT_TRUE(refused(replay + "bomb.gz", "unpacks to over 200 times"));
}

TEST_F(Limits, Rows) {
  EXPECT_TRUE(refused("collective --table -", "over 100,000 rows", "echo gpus,op,bytes; yes 8,all_reduce,8"));
  EXPECT_TRUE(refused("estimate --table -", "over 100,000 rows",
                      "echo model,isl,osl,concurrency,decode_gpus; yes qwen3-8b,10,10,1,1"));
  EXPECT_TRUE(refused("train --table -", "over 100,000 rows",
                      "echo model,gpus,global_batch,seq_len; yes deepseek-v3,8,8,1024"));
  EXPECT_TRUE(refused("check -", "over 200,000 rows", "yes '8 2 float sum -1 10 1 1 0 10 1 1 0'"));
  EXPECT_TRUE(refused("check -", "over 200,000 GPUs", "yes 'GPU 0: NVIDIA GB200'"));
  EXPECT_TRUE(
      refused("calibrate /dev/stdin", "over 10,000 runs",
              R"(yes '{"completed":1,"total_input_tokens":1,"total_output_tokens":1}' | head -n 20000)"));
}

}  // namespace
}  // namespace racktwin::testing
