#pragma once

#include "racktwin/fabric/fabric.hpp"
#include "racktwin/sharding/program.hpp"

// The bytes that cost charges to the fabric.
namespace racktwin {

// One row of what a Communicate, an Exchange or a sending Relay moves. Zero for any other op.
Bytes row_bytes(const Op& op, Format activations);

// What all the ranks of the op's group put on their links. `rows` counts, for Communicate, the rows of the
// whole buffer; for Exchange, the pairs of a token and another rank that it visits; for Relay, the rows sent.
Bytes fabric_bytes(const Op& op, const Layout& layout, Format activations, double rows, Algorithm algorithm);

}  // namespace racktwin
