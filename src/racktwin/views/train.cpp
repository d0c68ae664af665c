#include "racktwin/commands/train.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {
namespace {

constexpr Seconds kDay = 24 * kHour;
constexpr Joules kMegawattHour = 1000 * kKilowatt * kHour;

Json json_of(const TrainPoint& point) {
  const training::Step& step = point.step;
  return {{"layout", to_string(step.split)},
          {"micro_batch", step.split.micro_batch},
          {"gpus", step.split.gpus()},
          {"step_s", rounded(step.time.value())},
          {"tokens_s", rounded(point.tokens_per_second)},
          {"tokens_s_per_gpu", rounded(point.per_gpu())},
          {"model_flop_per_s_per_gpu", rounded(point.model_rate.value())},
          {"mfu", rounded(point.mfu)}};
}

Json json_of(const std::vector<TrainPoint>& points) {
  Json rows = Json::array();
  for (const TrainPoint& point : points) rows.push_back(json_of(point));
  return rows;
}

Json json_of(const training::Footprint& memory, const Gpu& gpu) {
  return {{"stage", memory.stage},
          {"weight_bytes", whole_bytes(memory.weights)},
          {"gradient_bytes", whole_bytes(memory.gradients)},
          {"optimizer_bytes", whole_bytes(memory.optimizer)},
          {"activation_bytes", whole_bytes(memory.activations)},
          {"working_bytes", whole_bytes(memory.working)},
          {"total_bytes", whole_bytes(memory.hbm())},
          {"hbm_bytes", whole_bytes(gpu.hbm)},
          {"offloaded_bytes", whole_bytes(memory.cpu())}};
}

Json json_of(const training::Campaign& run) {
  return {{"steps", run.steps},
          {"days", rounded(run.duration / kDay)},
          {"effective_time_ratio", rounded(run.effective_time_ratio)},
          {"usd", rounded(run.cost.value())},
          {"energy_mwh", rounded(run.energy / kMegawattHour)},
          {"stops", rounded(run.stops)},
          {"mean_time_between_stops_s", rounded(run.mean_time_between_stops.value())},
          {"restart_s", rounded(run.restart_time.value())},
          {"spare_trays", run.spare_trays},
          {"checkpoint_bytes", whole_bytes(run.checkpoint)},
          {"checkpoint_s", rounded(run.checkpoint_time.value())},
          {"checkpoint_interval_s", rounded(run.checkpoint_interval.value())},
          {"storage_bytes_per_s", rounded(run.storage_bandwidth.value())},
          {"data_bytes_per_s", rounded(run.data_bandwidth.value())}};
}

Json json_of(const TrainAnswer& answer) {
  const training::Step& step = answer.best.step;
  Json parts;
  for (std::size_t part = 0; part < training::kPartNames.size(); ++part)
    parts[std::string(training::kPartNames[part]) + "_s"] = rounded(step.times.parts[part].value());
  Json json = {{"system", answer.system.name}, {"precision", name_of(answer.precision)}};
  json.update(json_of(answer.best));
  json.update({{"micro_batches", step.micro_batches},
               {"gpus_paid", answer.gpus_paid},
               {"gpu_power_w", rounded(answer.best.gpu_power.value())},
               {"clock_ratio", rounded(answer.best.clock)},
               {"power_kw", rounded(answer.power / kKilowatt)},
               {"usd_per_gpu_hour", rounded(answer.price.per_gpu / kDollarPerHour)},
               {"price_basis", answer.price.basis}});
  if (answer.campaign) json.update(json_of(*answer.campaign));
  json["breakdown"] = parts;
  json["memory"] = json_of(step.memory, answer.system.gpu);
  json["placement"] = {{"nvlink_domains", answer.seating().domains},
                       {"gpus_per_domain", std::min(answer.seating().per_domain, step.split.gpus())},
                       {"inside_domain", training_axes(answer, false)},
                       {"across_domains", training_axes(answer, true)}};
  json["shape"] = {{"gpus_per_tray", answer.system.tray.gpus},
                   {"trays_per_rack", answer.system.gpus_per_rack() / answer.system.tray.gpus},
                   {"gpus_per_domain", answer.system.gpus_per_domain()}};
  json["evaluated"] = answer.evaluated;
  json["runners_up"] = json_of(answer.runners_up);
  if (!answer.scaling.empty()) json["scaling"] = json_of(answer.scaling);
  json["assumptions"] = answer.assumptions;
  return json;
}

// In the order of training::Part.
constexpr std::array<const char*, training::kPartNames.size()> kPartTitles = {"Dense products",
                                                                              "Expert products",
                                                                              "Attention",
                                                                              "Norms, activations, casts",
                                                                              "Routing",
                                                                              "Recomputation",
                                                                              "Tensor-parallel transfers",
                                                                              "Context ring",
                                                                              "Expert exchange",
                                                                              "Waiting for the host",
                                                                              "Pipeline transfers",
                                                                              "Pipeline bubble",
                                                                              "Data-parallel transfers",
                                                                              "Offload",
                                                                              "Optimiser",
                                                                              "Stragglers",
                                                                              "Power cap"};

std::string show_long(Seconds time) {
  constexpr Seconds kMinute = 60 * kSecond;
  if (time < 2 * kMinute) return show(time);
  return time < 2 * kHour ? show(time / kMinute) + " min" : show(time / kHour) + " h";
}

std::string place_of(const TrainAnswer& answer) {
  const training::Seating seating = answer.seating();
  if (seating.domains == 1) return "in one NVLink domain";
  const auto listed = [&](bool crossing) {
    const std::vector<std::string> axes = training_axes(answer, crossing);
    return axes.empty() ? "nothing" : join(axes, ", ");
  };
  return fmt::format("in {} NVLink domains, {} of {} in each; inside: {}; across: {}",
                     show_count(seating.domains), seating.per_domain, answer.system.gpus_per_domain(),
                     listed(false), listed(true));
}

void print_summary(Report& out, const TrainAnswer& answer) {
  const TrainPoint& best = answer.best;
  const training::Split& split = best.step.split;
  out.format(
      "--layout {} --micro-batch {}{}\n\n", to_string(split), split.micro_batch,
      answer.evaluated > 0 ? dim(fmt::format("  (the best of {})", show_count(answer.evaluated))) : "");
  TextTable table("lrl");
  table.row({"GPUs in use", show_count(split.gpus()), place_of(answer)});
  table.row({"GPUs paid for", show_count(answer.gpus_paid),
             fmt::format("${:.2f}/GPU-hour, {}", answer.price.per_gpu / kDollarPerHour, answer.price.basis)});
  table.row({"Step", show(best.step.time),
             fmt::format("micro-batches for each replica: {}", show_count(best.step.micro_batches))});
  table.row({"Tokens/s per GPU", show(best.per_gpu()), show(best.tokens_per_second) + " in all"});
  table.row({"MFU", show_percent(best.mfu),
             fmt::format("{} per GPU, against the dense {} peak", show(best.model_rate),
                         name_of(answer.precision))});
  table.row({"Power", show(answer.power),
             fmt::format("at the wall; each GPU itself draws {}{}", show(best.gpu_power),
                         best.clock < 1 ? ", at " + show_percent(best.clock) + " of its clock" : "")});
  out.add(table);
}

void print_campaign(Report& out, const training::Campaign& run) {
  out.heading("The whole run");
  TextTable table("lrl");
  table.row({"Days", show(run.duration / kDay), show(run.steps) + " steps"});
  table.row({"Cost", "$" + show(run.cost.value())});
  table.row({"Energy", show(run.energy / kMegawattHour) + " MWh"});
  table.row({"Effective time", show_percent(run.effective_time_ratio),
             "after checkpoints, restarts and lost work"});
  table.row(
      {"Stops", show(run.stops),
       fmt::format("one every {}; {} to restart; spare trays: {}", show_long(run.mean_time_between_stops),
                   show_long(run.restart_time), show_count(run.spare_trays))});
  table.row({"Checkpoint", show(run.checkpoint),
             fmt::format("every {}, with a pause of {}", show_long(run.checkpoint_interval),
                         show_long(run.checkpoint_time))});
  table.row({"Storage", show(run.storage_bandwidth), "the tokens need " + show(run.data_bandwidth)});
  out.add(table);
}

void print_step(Report& out, const training::Step& step, const Gpu& gpu) {
  out.heading("Where the step goes, on the slowest stage");
  TextTable parts("lrr");
  for (std::size_t part = 0; part < kPartTitles.size(); ++part) {
    const Seconds time = step.times.parts[part];
    if (time > Seconds()) parts.row({kPartTitles[part], show(time), show_percent(time / step.time)});
  }
  out.add(parts);

  const training::Footprint& memory = step.memory;
  out.heading(step.split.pp > 1 ? fmt::format("Memory per GPU, on the fullest stage ({})", memory.stage)
                                : "Memory per GPU");
  TextTable table("lrl");
  table.row({"Weights", show(memory.weights)});
  table.row({"Gradients", show(memory.gradients)});
  table.row({"Optimiser", show(memory.optimizer)});
  table.row({"Saved activations", show(memory.activations)});
  table.row({"Working and runtime", show(memory.working)});
  table.row({"In HBM", show(memory.hbm()), "of " + show(gpu.hbm)});
  if (memory.cpu() > Bytes()) table.row({"In CPU memory", show(memory.cpu())});
  out.add(table);
}

const std::vector<std::string> kPointHeader = {"Layout", "Micro-batch",      "GPUs",
                                               "Step",   "Tokens/s per GPU", "MFU"};

std::vector<std::string> cells_of(const TrainPoint& point) {
  const training::Split& split = point.step.split;
  return {to_string(split),      show_count(split.micro_batch), show_count(split.gpus()),
          show(point.step.time), show(point.per_gpu()),         show_percent(point.mfu)};
}

void print_points(Report& out, std::string_view title, const std::vector<TrainPoint>& points) {
  if (points.empty()) return;
  out.heading(title);
  TextTable table("lrrrrr");
  table.header(kPointHeader);
  for (const TrainPoint& point : points) table.row(cells_of(point));
  out.add(table);
}

void print_side_by_side(Report& out, const TrainResult& result) {
  TextTable table("lllrrrrrrrr");
  std::vector<std::string> header = {"System", "Format"};
  header.insert(header.end(), kPointHeader.begin(), kPointHeader.end());
  if (result.answers.front().campaign) header.insert(header.end(), {"Days", "MWh", "Cost"});
  table.header(header);
  std::vector<std::string> assumptions;
  for (const TrainAnswer& answer : result.answers) {
    std::vector<std::string> row = cells_of(answer.best);
    row.insert(row.begin(), {answer.system.name, std::string(name_of(answer.precision))});
    if (const auto& run = answer.campaign)
      row.insert(row.end(), {show(run->duration / kDay), show(run->energy / kMegawattHour),
                             "$" + show(run->cost.value())});
    table.row(row);
    for (const std::string& line : answer.assumptions) add_once(assumptions, line);
  }
  out.add(table);
  for (const auto& [system, reason] : result.refusals) out.format("\n{}: {}\n", system, reason);
  for (const TrainAnswer& answer : result.answers)
    print_points(out, "Scaling on " + answer.system.name, answer.scaling);
  out.list("Assumptions", assumptions);
}

}  // namespace

Json to_json(const TrainResult& result) {
  Json json = {{"model", result.model},
               {"software", result.software},
               {"global_batch", result.global_batch},
               {"seq_len", result.sequence_length}};
  json.update(json_of(result.answers.front()));
  if (result.is_comparison()) {
    for (const TrainAnswer& answer : result.answers) json["results"].push_back(json_of(answer));
    for (const auto& [system, reason] : result.refusals)
      json["results"].push_back({{"system", system}, {"layout", nullptr}, {"error", reason}});
  }
  add_export(json, result.exported);
  return json;
}

void print_report(Report& out, const TrainResult& result) {
  const TrainAnswer& answer = result.answers.front();
  const std::string batch = fmt::format("{} sequences of {} tokens a step", show_count(result.global_batch),
                                        show_count(result.sequence_length));
  if (result.is_comparison()) {
    out.add(bold(fmt::format("{}: {}", result.model, batch)) + "\n\n");
    print_side_by_side(out, result);
    return;
  }
  out.add(bold(fmt::format("{} in {} on {}: {}", result.model, name_of(answer.precision), answer.system.name,
                           batch)) +
          "\n");
  print_summary(out, answer);
  if (answer.campaign) print_campaign(out, *answer.campaign);
  print_step(out, answer.best.step, answer.system.gpu);
  print_points(out, "Runners-up", answer.runners_up);
  print_points(out, "Scaling, at the same global batch", answer.scaling);
  out.list("Assumptions", answer.assumptions);
  print_export(out, result.exported);
}

}  // namespace racktwin
