#pragma once

#include "racktwin/launch/dialect.hpp"

namespace racktwin::launch {

// What several engines spell alike.

// Without any folder.
std::string_view program_name(const Word& word);
// Whether words[at] is `program`, and the next word `verb`.
bool is_subcommand(std::span<const Word> words, std::size_t at, std::string_view program,
                   std::string_view verb);

// Whether the setting is a number above 0. A variable that is not set is not.
bool is_above_zero(const Options& options, Options::Names names);
// 1 by default.
int read_axis(Options& options, Options::Names names);
// Of a limit for each of `lanes`, the whole worker's.
std::optional<int> for_all_lanes(std::optional<int> limit, int lanes);
// Empty for "auto", which is the checkpoint's.
std::optional<Format> read_cache_format(Options& options, Options::Names names);
// vLLM's and SGLang's --quantization, where it names one format.
std::optional<Format> read_quantization(Options& options);
// Their --dtype, where it is not `auto`.
std::optional<Format> read_dtype(Options& options);
// A number of `unit`, such as GiB. 0 by default.
Bytes read_size(Options& options, std::string_view name, const char* unit);
// Their ranks of a tensor group of `tp` that divide its cache.
int read_cache_shards(Options& options, int tp);
// As SGLang and Dynamo's workers give it.
WorkerRole read_mode(Options& options);
// Lays the settings of the file that `names` give under the flags, or over them. Returns the file's name.
std::string add_config(Options& options, Options::Names names, const Invocation& invocation,
                       bool file_wins = false);
// Sets the worker's drafter by the method of speculation. False, and left unread, for one that is not priced.
bool read_drafter(Options& options, Options::Names method, Worker& worker);

// An engine's names for its settings of adapters.
struct AdapterFlags {
  std::string_view slots, kept, listed;
  int usual_slots;
};
// None, and all left unread, unless the launch says how many there are or have room.
AdapterOptions read_adapters(Options& options, const AdapterFlags& flags);

// Our name for a routing policy. Empty, and left unread, if we have none like it.
std::string read_policy(Options& options, Options::Names names, const std::string& usual);
// vllm-router is a fork of SGLang's router, and keeps its flags.
FrontEnd read_router(Options& options);
FrontEnd read_dynamo_front_end(Options& options);

}  // namespace racktwin::launch
