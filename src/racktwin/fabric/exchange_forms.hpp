#pragma once

#include "racktwin/fabric/coefficients.hpp"
#include "racktwin/fabric/fabric.hpp"
#include "racktwin/fabric/wires.hpp"

namespace racktwin {

// How many of `places` a token reaches on average with `top_k` experts drawn uniformly.
double places_reached(int places, int top_k);

// The closed form of an exchange that moves something, among two or more ranks.
TransferCost exchange_cost(const Wires& wires, const FabricCoefficients& coefficients,
                           const ExpertExchange& exchange, Direction direction);

}  // namespace racktwin
