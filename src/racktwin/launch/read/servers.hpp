#pragma once

#include "racktwin/launch/reader.hpp"

namespace racktwin::launch {

// What the text around a server's command says of it.
struct ServerContext {
  WorkerRole role = WorkerRole::aggregated;
  int copies = 1;
  std::optional<int> gpus;  // of each copy
  bool is_conditional = false;
  std::string model;      // in place of the command's
  std::string file_name;  // where a file alone describes it
};

// Gathers a launch's workers and front ends, and makes pools of them.
class Servers {
 public:
  explicit Servers(const Beside& beside) : typed_version_(beside.version), leftovers_(beside.waved) {}

  void add(const Dialect& dialect, Options& options, Invocation invocation, const ServerContext& context);
  // A front end that finds its workers itself. All those of one graph share them.
  void add_finder(const FrontEnd& front_end, const Options& options);
  void start_graph() { has_finder_ = false; }
  // Any word that may name a container's image.
  void add_image(std::string_view word);
  void add_unread(const FlagTable& table, const std::vector<Setting>& settings) {
    leftovers_.add(table, settings);
  }
  void note(std::string_view line);
  std::size_t workers() const { return servers_.size(); }

  // For what is said of the whole launch.
  Launch& launch() { return launch_; }
  Launch finish();

 private:
  struct Server {
    Worker worker;
    std::string port;
    bool is_conditional = false, is_dynamo = false;
    std::vector<Setting> unread;
  };

  void apply_context(Worker& worker, const ServerContext& context);
  void check_conditions() const;
  void settle_roles();
  bool is_split() const;
  std::optional<Worker> pool_of(WorkerRole role) const;
  void merge_prefill(const Worker& prefill);
  void count_workers();
  std::string stated_version(const Dialect& dialect) const;

  std::string typed_version_;
  LeftoverSorter leftovers_;
  Launch launch_;
  std::vector<Server> servers_, described_;
  std::vector<FrontEnd> front_ends_;
  std::vector<Setting> unread_;                                 // of front ends
  std::map<std::string_view, std::set<std::string>> versions_;  // of each engine's images
  std::string least_version_;                                   // that has all the flags
  std::size_t listed_ = 0;                                      // the workers of all front ends
  bool has_finder_ = false;
};

}  // namespace racktwin::launch
