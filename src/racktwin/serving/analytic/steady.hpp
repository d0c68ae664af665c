#pragma once

#include "racktwin/serving/analytic/traffic.hpp"
#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {

Traffic traffic_on(const PricedDeployment& priced, const Workload& load);

// About how long a request decodes where each decoding worker gets so many a second, by Little's law. If they
// are too many, it is the time in a full batch.
Seconds steady_answer_time(const PricedDeployment& priced, const Traffic& traffic, PerSecond requests);
// The most requests that one prefill worker could take, with every step full.
PerSecond prefill_capacity(const PricedDeployment& priced, Traffic traffic);
// About how long a turn of sessions takes on so many decoding workers. It errs on the short side.
Seconds likely_response(const PricedDeployment& priced, const Workload& load, int workers);

}  // namespace racktwin
