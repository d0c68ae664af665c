#pragma once

#include <set>

#include "cli/shell.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/script.hpp"

namespace racktwin::testing {

namespace fs = std::filesystem;
using Call = std::vector<std::string>;
using launch::shell_word;

inline int run(const std::string& command) {
  const int status =
      std::system(command.c_str());  // NOLINT(bugprone-command-processor): the scripts are the subject
  return WEXITSTATUS(status);
}

inline std::string value_of(const Call& call, std::string_view flag) {
  const auto found = std::ranges::find(call, flag);
  return found == call.end() || found + 1 == call.end() ? "" : found[1];
}

inline std::set<std::string> names_in(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

// An exported folder, and stand-ins for Slurm, the engines and curl that record how they are called. No
// socket is opened: a server is ready once its step has left a mark.
class Cluster {
 public:
  Cluster() {
    for (const char* name : {"vllm", "vllm-router", "python3", "trtllm-serve", "aiperf", "torchrun"})
      add(name, R"(printf '%s\0' "${0##*/}" "$@" >"$CALLS/$$"; env >>"$MARKS/variables")");
    add("nginx", R"(cat "${*: -1}" >>"$MARKS/gates")");
    add("trtllm-llmapi-launch", "exec \"$@\"");
    add("scontrol", "seq -f n%02g 0 99");
    add("getent", R"(echo "address-of-$2 STREAM")");
    add("sleep", "exec /bin/sleep 0.01");
    // The step named by BROKEN runs END in place of becoming ready; that named by LATE, after it.
    add("srun", R"(echo "$*" >>"$MARKS/steps"
nodes=1 hosts=n00 port=front
[[ $* =~ \ PORT=([0-9]+) ]] && port=${BASH_REMATCH[1]}
[[ $* == *gate.sh* ]] && port=gate
while [[ $1 == --* ]]; do
  [[ $1 == --nodes=* ]] && nodes=${1#*=}
  [[ $1 == --nodelist=* ]] && hosts=${1#*=}
  shift
done
IFS=, read -ra host <<<"$hosts"
for ((n = 0; n < nodes; n++)); do SLURMD_NODENAME=${host[n]} SLURM_NODEID=$n SLURM_PROCID=$n "$@"; done
[[ $* == *train.sh* ]] && exit
if [[ ${host[0]}:$port == "$BROKEN" ]]; then eval "$END"; else touch "$MARKS/${host[0]}:$port"; fi
if [[ ${host[0]}:$port == "$LATE" ]]; then
  until [[ -e endpoints.txt ]]; do sleep 1; done
  eval "$END"
fi
exec /bin/sleep 60)");
    add("curl", R"([[ ${*: -1} =~ //(.*):([0-9]+) ]]
host=${BASH_REMATCH[1]/127.0.0.1/n00} port=${BASH_REMATCH[2]}
((port < 8100)) && port=front
[[ ${*: -1} == */gate ]] && port=gate
[[ -e endpoints.txt ]] && touch "$MARKS/announced-early"
[[ -e $MARKS/$host:$port ]])");
    fs::create_symlink(built_path("racktwin"), scratch.path() + "/bin/racktwin");
  }

  Outcome export_from(const std::string& arguments) const {
    return racktwin(fmt::format("{} --export {} --force --json", arguments, shell_word(folder)));
  }

  // To its end. `variables` go before the command.
  int start(const std::string& script, const std::string& variables = "") const {
    return in_folder(fmt::format("{} bash {} >../log 2>../errors", variables, script));
  }

  // Whether the job announces its endpoints. It is then cancelled, and what it announced is put back.
  bool serves(const std::string& variables = "") const {
    return in_folder(fmt::format(R"(rm -f ./*.txt; {} bash job.sbatch >../log 2>../errors &
until grep -qs Ready ../log && [[ -e endpoints.txt ]]; do kill -0 $! 2>/dev/null || exit 1; sleep 1; done
cp ./*.txt "$MARKS"; kill $!; wait $!; [[ ! -e endpoints.txt ]] && cp "$MARKS"/*.txt .)",
                                 variables)) == 0;
  }

  std::vector<Call> calls() const {
    std::vector<Call> all;
    for (const std::string& name : names_in(calls_)) {
      const std::string text = read_text_file(calls_ + "/" + name);
      const std::vector<std::string_view> words = split(text, '\0');
      all.emplace_back(words.begin(), words.end() - 1);
    }
    return all;
  }

  // A line for each.
  std::string call_lines() const {
    std::string lines;
    for (const Call& call : calls()) lines += join(call, " ") + "\n";
    return lines;
  }

  std::string file(const std::string& name) const { return read_text_file(folder + "/" + name); }

  ScratchFolder scratch;
  std::string folder = scratch.path() + "/my export";

 private:
  void add(const std::string& name, const std::string& body) const {
    fs::permissions(scratch.write("bin/" + name, "#!/bin/bash\n" + body + "\n"), fs::perms::owner_all);
  }

  int in_folder(const std::string& commands) const {
    const std::string marks = scratch.path() + "/marks";
    for (const std::string& each : {calls_, marks}) {
      fs::remove_all(each);
      fs::create_directory(each);
    }
    return run(fmt::format(
        "cd {} && env -u API_KEY HF_HUB_OFFLINE=1 CALLS={} MARKS={} SLURM_JOB_NODELIST=n "
        "SLURM_JOB_NODELIST_HET_GROUP_0=n SLURM_JOB_NODELIST_HET_GROUP_1=m PATH={}/bin:$PATH bash -c {}",
        shell_word(folder), calls_, marks, scratch.path(), shell_word(commands)));
  }

  std::string calls_ = scratch.path() + "/calls";
};

}  // namespace racktwin::testing
