#include "racktwin/model/hub.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <map>

#include "racktwin/io/files.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

constexpr const char* kConfig = R"({"model_type": "llama", "hidden_size": 64, "vocab_size": 100,
  "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128, "max_position_embeddings": 512})";

// A scratch cache, and a PATH that holds nothing but the mock client.
class Hub : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME",
                             "HF_HUB_OFFLINE", "PATH"}) {
      const char* value = std::getenv(name);
      saved_[name] = value == nullptr ? std::nullopt : std::optional<std::string>(value);
      unsetenv(name);
    }
    set("PATH", "bin");
    set("HF_HOME", "home");
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* variable, const std::string& below) const { setenv(variable, path(below).c_str(), 1); }
  std::string path(const std::string& below) const { return folder_.path() + "/" + below; }
  void write(const std::string& below, std::string_view text) const { folder_.write(below, text); }

  // Returns the snapshot, as `write` takes it.
  std::string cache(const std::string& repository, const std::string& root = "home/hub") const {
    const std::string folder = root + "/models--" + repository;
    write(folder + "/refs/main", "new");
    write(folder + "/snapshots/earlier/config.json", "{}");
    write(folder + "/snapshots/new/config.json", kConfig);
    return folder + "/snapshots/new";
  }

  void mock_client(const std::string& script) const {
    chmod(folder_.write("bin/hf", "#!/bin/sh\nPATH=/usr/bin:/bin\ncd '" + path("") + "'\n" + script).c_str(),
          0700);
  }

 private:
  testing::ScratchFolder folder_;
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(Hub, FindsTheMainSnapshotWhereverTheCacheIs) {
  cache("acme--Tiny");
  EXPECT_EQ(load_model("acme/tiny").name, "acme/tiny");
  unsetenv("HF_HOME");
  for (const auto& [variable, below] :
       std::vector<std::pair<std::string, std::string>>{{"HOME", "/.cache/huggingface/hub"},
                                                        {"XDG_CACHE_HOME", "/huggingface/hub"},
                                                        {"HF_HUB_CACHE", ""}}) {
    set(variable.c_str(), variable);
    const std::string snapshot = cache("acme--Tiny", variable + below);
    EXPECT_EQ(hub_folder("acme/Tiny", HubFiles::settings), path(snapshot));
  }
}

TEST_F(Hub, DownloadsOnceThroughTheClient) {
  cache("acme--Tiny", "remote");
  mock_client(R"(echo "$@" >> calls; mkdir home; mv remote home/hub)");
  for (int round = 0; round < 2; ++round) EXPECT_EQ(load_model("acme/Tiny").hidden, 64);
  EXPECT_EQ(read_text_file(path("calls")),
            "download acme/Tiny config.json hf_quant_config.json preprocessor_config.json "
            "video_preprocessor_config.json processor_config.json\n");
}

TEST_F(Hub, TakesTheFolderThatTheClientPrints) {
  mock_client("echo Fetching >&2; echo " + path(cache("acme--Tiny", "elsewhere")));
  EXPECT_EQ(load_model("acme/Tiny").hidden, 64);
}

TEST_F(Hub, ACheckpointNeedsEveryShard) {
  const std::string snapshot = cache("acme--Tiny");
  write(snapshot + "/model.safetensors.index.json", R"({"weight_map": {"a": "one", "b": "two"}})");
  write(snapshot + "/one", "");
  EXPECT_FALSE(cached_hub_folder("acme/Tiny", HubFiles::checkpoint));
  mock_client(R"(echo "$@" > calls; touch )" + snapshot + "/two");
  EXPECT_EQ(hub_folder("acme/Tiny", HubFiles::checkpoint), path(snapshot));
  EXPECT_TRUE(testing::contains(read_text_file(path("calls")), "*.safetensors"));
}

TEST_F(Hub, AQuantisedIdNeverGetsOtherFormats) {
  EXPECT_TRUE(refuses([] { load_model("Qwen/Qwen3-32B-FP8"); }, "with --precision"));
  const std::string snapshot = cache("acme--Tiny-NVFP4");
  EXPECT_TRUE(refuses([] { load_model("acme/Tiny-NVFP4"); }, "cached without hf_quant_config.json"));
  write("remote.json", R"({"quantization": {"quant_algo": "NVFP4"}})");
  mock_client("mv remote.json " + snapshot + "/hf_quant_config.json");
  EXPECT_EQ(main_format(load_model("acme/Tiny-NVFP4")), Format::nvfp4);
}

TEST_F(Hub, SaysWhyThereIsNoDownload) {
  const auto load = [] { load_model("Qwen/Qwen3-33B"); };
  EXPECT_TRUE(refuses(load, "pip install huggingface_hub"));
  EXPECT_TRUE(refuses(load, "did you mean Qwen/Qwen3-32B?"));
  mock_client("printf 'Traceback\\nNotFoundError: 404\\nadvice\\n' >&2; exit 1");
  EXPECT_TRUE(refuses(load, "'NotFoundError: 404'"));
  mock_client("true");
  EXPECT_TRUE(refuses(load, "no config.json"));
  mock_client("exec sleep 30");
  EXPECT_TRUE(
      refuses([] { download_hub_folder("acme/Tiny", HubFiles::settings, Seconds(0.05)); }, "took over"));
}

TEST_F(Hub, NeverRunsTheClientOfflineOrOnOddIds) {
  mock_client("touch calls");
  for (const char* id : {"--help/x", "a/b c", "../b", "a/b/c"}) {
    EXPECT_TRUE(refuses([&] { download_hub_folder(id, HubFiles::settings); }, "not a Hugging Face id"));
  }
  EXPECT_EQ(load_model("deepseek-ai/DeepSeek-R1").name, "deepseek-r1");
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_TRUE(refuses([] { load_model("acme/Tiny"); }, "HF_HUB_OFFLINE"));
  EXPECT_FALSE(is_file(path("calls")));
}

}  // namespace
}  // namespace racktwin
