#pragma once

#include <string>

#include "racktwin/fabric/collective_row.hpp"

// A wire's rate is known, and what software and a site add to it is not. So an interval runs from the time
// over exp(spread * doubt) to the time times that, where the doubt is the share of the time beyond the
// wire's.
namespace racktwin {

// Four in five measurements that a fit never saw lay within these. From data/collectives.
struct CollectiveSpreads {
  double inside = 0, engine = 0, across = 0;
};

struct TimeInterval {
  Seconds low, high;
};

CollectiveSpreads load_collective_spreads();
std::string to_toml(const CollectiveSpreads& spreads);

double CollectiveSpreads::* spread_for(const CollectiveQuestion& question);
double doubt_in(const TransferCost& cost, const CollectiveQuestion& question);

// Never below the wire's time.
TimeInterval interval_80(const CollectiveSpreads& spreads, const TransferCost& cost,
                         const CollectiveQuestion& question);

}  // namespace racktwin
