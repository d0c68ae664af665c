#include "racktwin/api/job.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/api/priced_systems.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

JobAnswer answer_on(const System& system, const job::Job& job, const JobRequest& request) {
  const int budget = request.budget.on(system).value_or(job.gpus.value_or(kDefaultBudget));
  JobAnswer answer{system, price(training::Machine(system), job, budget, job::fitted_overheads())};
  answer.gpus = answer.cost.copies * answer.cost.gpus_per_copy;
  answer.gpus_paid = billed_gpus(system, request.billing, budget);
  answer.items_per_second = static_cast<double>(job.batch) * answer.cost.copies / answer.cost.step.value();
  answer.per_billion_items =
      system.price.per_gpu * answer.gpus_paid * (1e9 / answer.items_per_second * kSecond);
  return answer;
}

ResultJson json_of(const job::Job& job, const JobAnswer& answer) {
  ResultJson ops = ResultJson::array();
  for (std::size_t at = 0; at < job.ops.size(); ++at) {
    const job::Op& op = job.ops[at];
    ops.push_back({{"name", op.name},
                   {"kind", job::kKindNames[op.action.index()]},
                   {"repeats", op.repeats},
                   {"overlap", op.overlaps},
                   {"time_s", rounded(answer.cost.ops[at].time.value())},
                   {"limited_by", answer.cost.ops[at].limit}});
  }
  return {{"system", answer.system.name},
          {"gpus", answer.gpus},
          {"gpus_paid", answer.gpus_paid},
          {"copies", answer.cost.copies},
          {"step_s", rounded(answer.cost.step.value())},
          {"items_per_s", rounded(answer.items_per_second)},
          {"usd_per_billion_items", rounded(answer.per_billion_items.value())},
          {"price_basis", answer.system.price.basis},
          {"hbm_per_gpu_bytes", whole_bytes(answer.cost.hbm)},
          {"cpu_memory_per_gpu_bytes", whole_bytes(answer.cost.cpu_memory)},
          {"ops", ops}};
}

}  // namespace

JobResult price_job(const JobRequest& request) {
  JobResult result{job::read_job(request.path)};
  job::Job& job = result.job;
  job.batch = request.batch.value_or(job.batch);
  std::vector<std::string> names = request.systems;
  const bool is_from_file = names.empty();
  if (is_from_file) names.push_back(job.system.empty() ? kDefaultSystem : job.system);

  result.assumptions = {
      job.validation.empty()
          ? "this job is not validated: its times follow from kernels and transfers measured for other work"
          : "the file says of its validation: " + job.validation};
  for (const System& system :
       priced_systems(names, request.prices, is_from_file ? request.path + ": system" : "--system")) {
    try {
      result.answers.push_back(answer_on(system, job, request));
      for (const std::string& line : result.answers.back().cost.assumptions)
        add_once(result.assumptions, line);
    } catch (const Infeasible& refusal) {
      result.refusals.emplace_back(system.name, refusal.what());
    }
  }
  if (result.answers.empty()) throw Infeasible("{}", result.refusals.front().second);
  return result;
}

std::string to_json(const JobResult& result) {
  const job::Job& job = result.job;
  ResultJson json = {
      {"job", job.name}, {"batch", job.batch}, {"items", job.items}, {"validated", !job.validation.empty()}};
  json.update(json_of(job, result.answers.front()));
  if (result.answers.size() + result.refusals.size() > 1) {
    for (const JobAnswer& answer : result.answers) json["results"].push_back(json_of(job, answer));
    for (const auto& [system, reason] : result.refusals)
      json["results"].push_back({{"system", system}, {"step_s", nullptr}, {"error", reason}});
  }
  json["assumptions"] = result.assumptions;
  return json_document(json);
}

}  // namespace racktwin
