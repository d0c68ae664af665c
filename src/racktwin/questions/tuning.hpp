#pragma once

#include "racktwin/serving/deployment.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// What an operator would set where a question leaves it open, because the engine's own default does badly.
// The measured runs show these settings, and --export writes them. Each adds a line to the assumptions.

void tune_cache_format(Service& service, std::vector<std::string>& assumptions);

// The tokens that a step gains with so many drafts, as measured for the model's family or else for others.
double usual_accept_length(const Model& model, int drafts);

// Draws up the adapters' popularity, and gives them slots if none were asked for.
void tune_adapters(Service& service, std::vector<std::string>& assumptions);
void tune_memory_fraction(Service& service, const Deployment& deployment, const Workload& load,
                          std::vector<std::string>& assumptions);
// Prefill workers keep the engine's own where they have prefixes to cache.
void tune_prefill_fraction(Service& service, const Workload& load, std::optional<int> max_context);
// Where `service` had a fraction tuned, gives the engine's own. For a deployment that runs untuned.
void keep_engine_fraction(const Service& service, bool is_split, std::optional<double>& fraction);
// A step budget keeps chunking on, as it is without one, so that a longer prompt is still served.
Deployment tuned(Service& service, Deployment deployment, const Workload& load,
                 std::vector<std::string>& assumptions);

// Where tuned() would change a limit, gives the deployment the engine's own instead, and keeps chunking on as
// it is without a step budget. For a deployment that is known to run untuned.
void keep_engine_limits(const Service& service, const Workload& load, Deployment& deployment,
                        bool& chunked_prefill);

}  // namespace racktwin
