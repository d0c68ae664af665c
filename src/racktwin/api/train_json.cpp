#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/api/train.hpp"

namespace racktwin {
namespace {

ResultJson json_of(const TrainPoint& point) {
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

ResultJson json_of(const std::vector<TrainPoint>& points) {
  ResultJson rows = ResultJson::array();
  for (const TrainPoint& point : points) rows.push_back(json_of(point));
  return rows;
}

ResultJson json_of(const training::Footprint& memory, const Gpu& gpu) {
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

ResultJson json_of(const training::Campaign& run) {
  return {{"steps", run.steps},
          {"days", rounded(run.duration / (24 * kHour))},
          {"effective_time_ratio", rounded(run.effective_time_ratio)},
          {"usd", rounded(run.cost.value())},
          {"energy_mwh", rounded(run.energy / (1000 * kKilowatt * kHour))},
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

ResultJson json_of(const TrainAnswer& answer) {
  const training::Step& step = answer.best.step;
  ResultJson parts;
  for (std::size_t part = 0; part < training::kPartNames.size(); ++part)
    parts[std::string(training::kPartNames[part]) + "_s"] = rounded(step.times.parts[part].value());
  ResultJson json = {{"system", answer.system.name}, {"precision", name_of(answer.precision)}};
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

}  // namespace

std::string to_json(const TrainResult& result) {
  ResultJson json = {{"model", result.model},
                     {"software", result.software},
                     {"global_batch", result.global_batch},
                     {"seq_len", result.sequence_length}};
  json.update(json_of(result.answers.front()));
  if (result.answers.size() + result.refusals.size() > 1) {
    for (const TrainAnswer& answer : result.answers) json["results"].push_back(json_of(answer));
    for (const auto& [system, reason] : result.refusals)
      json["results"].push_back({{"system", system}, {"layout", nullptr}, {"error", reason}});
  }
  return json_document(json);
}

}  // namespace racktwin
