#include "racktwin/model/hub.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string cache_folder() {
  constexpr std::array<std::pair<const char*, const char*>, 5> kPlaces = {
      {{"HF_HUB_CACHE", ""},
       {"HUGGINGFACE_HUB_CACHE", ""},
       {"HF_HOME", "/hub"},
       {"XDG_CACHE_HOME", "/huggingface/hub"},
       {"HOME", "/.cache/huggingface/hub"}}};
  for (const auto& [variable, below] : kPlaces) {
    const std::string folder = environment(variable);
    if (!folder.empty())
      return (folder.starts_with("~/") ? environment("HOME") + folder.substr(1) : folder) + below;
  }
  return {};
}

bool is_offline() {
  const std::string value = lower_case(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// Sorted, so that the choice among them repeats. Empty if the folder cannot be read.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    entries.push_back(at->path());
  }
  std::ranges::sort(entries);
  return entries;
}

bool holds(const fs::path& folder, HubFiles files) {
  if (!is_file(folder / "config.json")) return false;
  if (files == HubFiles::settings || is_file(folder / "model.safetensors")) return true;
  const std::string index_path = folder / "model.safetensors.index.json";
  if (!is_file(index_path)) return false;
  const Json index = read_json_file(index_path);
  return index.contains("weight_map") && std::ranges::all_of(index["weight_map"], [&](const Json& shard) {
           return shard.is_string() && is_file(folder / shard.get<std::string>());
         });
}

// The main branch's snapshot; where no branch is recorded, every snapshot.
std::vector<fs::path> snapshots_of(const fs::path& repository) {
  if (!is_file(repository / "refs/main")) return entries_of(repository / "snapshots");
  return {repository / "snapshots" / trim(read_text_file(repository / "refs/main"))};
}

struct Outcome {
  bool succeeded = false;
  bool timed_out = false;
  std::string output;
};

// Reads what is there within `wait`. False if there is nothing.
bool read_some(int pipe, std::chrono::milliseconds wait, std::string& output) {
  constexpr std::size_t kKept = 1 << 14;
  std::array<char, 4096> chunk;
  pollfd ready{.fd = pipe, .events = POLLIN};
  if (poll(&ready, 1, static_cast<int>(wait.count())) <= 0) return false;
  const ssize_t length = read(pipe, chunk.data(), chunk.size());
  if (length <= 0) {
    poll(nullptr, 0, 1);  // a closed pipe is always ready, and must not make the caller spin
    return false;
  }
  output.append(chunk.data(), length);
  output.erase(0, output.size() - std::min(output.size(), kKept));
  return true;
}

Outcome await(pid_t child, int pipe, Seconds limit) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + limit.value() * 1s;
  const auto in_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  Outcome outcome;
  int status = 0;
  while (waitpid(child, &status, outcome.timed_out ? 0 : WNOHANG) == 0) {
    read_some(pipe, 20ms, outcome.output);
    const StopWanted* const stop = InterruptScope::current();
    outcome.timed_out = !in_time() || (stop != nullptr && (*stop)());
    if (outcome.timed_out) kill(child, SIGKILL);
  }
  while (in_time() && read_some(pipe, 0ms, outcome.output)) continue;
  outcome.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  return outcome;
}

// Without a shell. With `show_progress`, its standard error is ours.
Outcome run_client(std::vector<std::string> arguments, Seconds limit, bool show_progress) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw InputError("`hf` cannot be run: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (!show_progress) posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Outcome outcome = error == 0 ? await(child, ends[0], limit) : Outcome();
  close(ends[0]);
  if (error == 0) return outcome;
  throw InputError(
      "`hf` cannot be run to fetch it ({}); `pip install huggingface_hub`, or give the model's folder",
      std::strerror(error));
}

// A Python traceback names its error, and may go on with advice.
std::string_view telling_line(const std::vector<std::string_view>& lines) {
  const auto error = std::find_if(lines.rbegin(), lines.rend(), [](std::string_view line) {
    return line.find("Error:") != std::string_view::npos;
  });
  return trim(error == lines.rend() ? lines.back() : *error);
}

}  // namespace

bool is_hub_id(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return parts.size() == 2 && std::ranges::all_of(parts, [&](std::string_view part) {
           return !part.empty() && is_word(part[0]) && std::ranges::all_of(part, [&](char letter) {
             return is_word(letter) || letter == '-' || letter == '.';
           });
         });
}

std::optional<std::string> cached_hub_folder(const std::string& id, HubFiles files) {
  if (!is_hub_id(id)) return {};
  const std::string wanted = "models--" + std::string(id).replace(id.find('/'), 1, "--");
  // Only letter case is ignored, as on the hub: ids that differ in '-' or '_' are other repositories.
  for (const fs::path& repository : entries_of(cache_folder())) {
    if (lower_case(repository.filename().string()) != lower_case(wanted)) continue;
    for (const fs::path& snapshot : snapshots_of(repository)) {
      if (holds(snapshot, files)) return snapshot.string();
    }
  }
  return {};
}

std::string download_hub_folder(const std::string& id, HubFiles files, std::optional<Seconds> limit) {
  if (!is_hub_id(id)) throw InputError("{} is not a Hugging Face id; write owner/name", quote(id));
  if (is_offline()) {
    throw InputError("HF_HUB_OFFLINE forbids fetching it; unset that, or give the model's folder");
  }
  const bool whole = files == HubFiles::checkpoint;
  std::vector<std::string> arguments = {"hf",
                                        "download",
                                        id,
                                        "config.json",
                                        "hf_quant_config.json",
                                        "preprocessor_config.json",
                                        "video_preprocessor_config.json",
                                        "processor_config.json"};
  if (whole)
    arguments.insert(arguments.end(),
                     {"*.json", "model*.safetensors", "tokenizer.model", "*.txt", "*.jinja"});
  const Seconds allowed = limit.value_or(Seconds(whole ? 7200 : 60));
  if (whole) report_progress("", 0);
  const Outcome outcome = run_client(arguments, allowed, whole);
  if (whole) report_progress("", 1);
  check_interrupt();
  if (outcome.timed_out) {
    throw InputError("`hf download` took over {:g} s; check the network, or run it yourself",
                     allowed.value());
  }
  const std::vector<std::string_view> lines = split(trim(outcome.output), '\n');
  if (!outcome.succeeded) {
    throw InputError(
        "`hf download` failed{}; check the id and the network, and `hf auth login` for a gated model",
        lines.back().empty() ? "" : " with " + quote(telling_line(lines)));
  }
  if (auto folder = cached_hub_folder(id, files)) return *folder;
  // The client ends by printing the folder.
  std::string printed(trim(lines.back()));
  if (is_folder(printed) && holds(printed, files)) return printed;
  throw InputError("`hf download` brought no config.json{}; name a repository in the transformers layout",
                   whole ? " with safetensors" : "");
}

std::string hub_folder(const std::string& id, HubFiles files) {
  if (auto folder = cached_hub_folder(id, files)) return *folder;
  return with_origin(quote(id) + " is not in the Hugging Face cache",
                     [&] { return download_hub_folder(id, files); });
}

}  // namespace racktwin
