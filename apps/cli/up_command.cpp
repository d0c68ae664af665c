#include <filesystem>

#include "cli/commands.hpp"
#include "cli/fault_report.hpp"
#include "cli/server_flags.hpp"
#include "cli/serving_flags.hpp"
#include "cli/serving_report.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "pages/pages.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "server/redfish.hpp"

namespace racktwin::cli {
namespace {

void print_report(const VirtualRack& rack, const server::ServedModel& model, double speedup,
                  const std::string& url) {
  std::string text =
      fmt::format("{}\n{}, of {} GPUs{}\n", bold(describe(rack.context())), describe(rack.deployment()),
                  show_count(std::ssize(rack.sensors().readings().gpus)),
                  speedup == 1 ? "" : fmt::format("; the clock runs at {}x", speedup));
  print(text);
  print_list("Assumptions", rack.assumptions());
  TextTable routes("ll");
  routes.row({"/", pages::are_built() ? "the live page" : std::string(pages::kMissing)});
  routes.row(
      {"/v1", fmt::format("OpenAI's API, for the model {}; the text is filler, the timing is the rack's",
                          quote(model.names.front()))});
  routes.row({"/metrics", "for Prometheus"});
  routes.row({"/redfish/v1", "cooling and power"});
  routes.row({"/racktwin/v1/faults", R"(POST {"part": "pump:0"} to fail a part)"});
  print(fmt::format("\n{}\n{}", bold("Listening on " + url), routes.text()));
}

class UpCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_model(flags, request_.setup.model);
    flags.texts("--served-model-name", "NAME", "What clients call the model (default: MODEL); repeatable",
                model_.names);
    flags.text("--tokenizer", "PATH", "A tokenizer.json or its folder, to count prompts exactly", tokenizer_);
    deployment_.declare(flags);
    flags.group("Clock and load");
    flags.add("--speedup", "X", "Run the rack's clock this many times faster than the wall's",
              [this](const std::string& value) {
                speedup_ = parse_number(value);
                if (speedup_ < 1e-3 || speedup_ > 1e4)
                  throw InputError("{} is out of range; give 0.001 to 10000", quote(value));
              });
    flags.count("--clients", "Built-in clients that keep the rack busy (default 0)", request_.clients, 0,
                server::kMostPlannedClients);
    flags.add("--isl", "N[:N]", "Prompt tokens of those clients, and of the plan (default 1024)",
              [this](const std::string& value) { request_.load.input = parse_length_range(value); });
    flags.add("--osl", "N[:N]",
              "The same for answers (default 256); if given, all answers end here unless ignore_eos",
              [this](const std::string& value) { request_.load.output = parse_length_range(value); });
    flags.count("--concurrency", "Plan the cheapest deployment for this many clients",
                request_.load.concurrency, 1, kMostRequests);
    flags.add("--request-rate", "RATE", "Or for this rate, such as 500/s",
              [this](const std::string& value) { request_.load.rate = parse_positive<PerSecond>(value); });
    declare_targets(flags, request_.setup.targets);
    flags.group("Machine");
    declare_system(flags, request_.system);
    declare_machine(flags, request_.setup);
    declare_failure_rates(flags, request_.failure_rates);
    engine_.declare(flags, request_.setup);
    server_.declare(flags);
  }

  Exit run(const Common& common) override {
    server::ServerSettings settings = server_.settings(common);
    request_.limits = engine_.limits();
    request_.load.seed = model_.seed = common.seed;
    if (deployment_.is_given()) {
      common.refuse("only guides the plan that is made where no deployment is given; --clients adds load",
                    {"--concurrency", "--request-rate", "--ttft", "--tpot"});
      request_.deployment = deployment_.deployment(request_.limits);
    } else {
      common.refuse("needs --workers, or --prefill and --decode", {"--replicas"});
    }
    VirtualRack rack(request_);
    complete_model(rack);
    rack.assume(
        fmt::format("Redfish gives the coolant a return pressure of {}", show(server::kReturnPressure)));
    settings.on_listening = [&](const std::string& url) {
      const std::function<std::string()> json_of = [&] { return listening_json(url); };
      common.deliver(json_of, [&] { print_report(rack, model_, speedup_, url); });
    };
    server::serve(settings, server::ServedRack{rack, model_, speedup_});
    return Exit::answered;
  }

 private:
  void complete_model(VirtualRack& rack) {
    const std::string& given = request_.setup.model.model;
    if (model_.names.empty()) {
      model_.names = {given};
      add_once(model_.names, rack.service().model.name);
    }
    model_.natural_length = request_.load.output;
    if (!tokenizer_.empty()) {
      with_origin("--tokenizer", [&] { model_.tokenizer.emplace(tokenizer_); });
    } else if (is_file(std::filesystem::path(given) / "tokenizer.json")) {
      try {
        model_.tokenizer.emplace(given);
      } catch (const InputError& error) {
        warn(fmt::format("the model's own tokenizer is not used: {}", error.what()));
      }
    }
    if (!model_.tokenizer)
      rack.assume(
          fmt::format("a prompt's text has a token for every {} bytes; --tokenizer counts them exactly",
                      server::kBytesPerToken));
  }

  UpRequest request_;
  DeploymentFlags deployment_;
  EngineFlags engine_;
  ServerFlags server_;
  server::ServedModel model_;
  std::string tokenizer_;
  double speedup_ = 1;
};

}  // namespace

const CommandEntry kUpCommand = {
    "up", "Run a virtual rack behind OpenAI's API, Prometheus metrics and Redfish",
    "racktwin up deepseek-r1 --precision fastest --clients 2000", make_command<UpCommand>};

}  // namespace racktwin::cli
