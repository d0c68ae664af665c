#include "racktwin/planner/search.hpp"

#include "racktwin/model/tensors.hpp"
#include "racktwin/serving/analytic/traffic.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

[[noreturn]] void explain_no_fit(const Service& service, const PlanQuestion& question) {
  const System& system = service.platform.system;
  const Lengths longest = traffic_of(question.load, {}, service.model.max_context).longest;
  const int budget = question.budget();
  const Bytes needed = weight_bytes(service.model) +
                       cache_bytes(service.model, longest.input + longest.output, service.cache_format);
  const Bytes hbm = system.gpu.hbm * budget;
  std::string where = system.name;
  std::string shortfall;
  if (!question.usable.empty()) {
    where = fmt::format("{} GPUs of {}", budget, system.name);
    shortfall = needed > hbm
                    ? fmt::format(", {} more than their HBM", show(needed - hbm))
                    : fmt::format(", which leaves too little of their {} for working memory", show(hbm));
  }
  throw Infeasible("{} does not fit {}: its weights and one request's cache take {}{}; {}",
                   service.model.name, where, show(needed), shortfall,
                   fewest_gpus_advice(service, WorkerRole::aggregated, longest));
}

}  // namespace

SearchResult search(const Service& service, const PlanQuestion& question) {
  check_lengths(question.load, service.model);
  SearchResult result = question.load.has_arrivals() ? search_cheapest(service, question)
                                                     : search_most_output(service, question);
  question.progress(1);
  if (!result.best && !result.nearest) explain_no_fit(service, question);
  return result;
}

}  // namespace racktwin
