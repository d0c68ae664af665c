#pragma once

#include <string>
#include <vector>

#include "racktwin/questions/serving_result.hpp"

// What a serving result rests on, in words.
namespace racktwin {

// Whether its mean prompt is longer than those that the timing is fitted to.
bool has_long_prompts(const Measurement& measurement);

// The ways in which the question lies outside the runs that the timing is fitted to.
std::vector<std::string> extrapolations_of(const ServingQuestion& question, const Measurement& measurement,
                                           Lengths longest);

std::vector<std::string> assumptions_of(const ServingSetup& setup, const PricedDeployment& priced,
                                        const Measurement& measurement, Lengths longest);

// Those of the load.
std::vector<std::string> assumptions_of(const LoadChoice& choice, const Workload& load,
                                        const Measurement& measurement, const Model& model);

}  // namespace racktwin
