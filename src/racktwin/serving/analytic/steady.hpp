#pragma once

#include "racktwin/serving/priced_deployment.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// About how long a request decodes where each decoding worker gets so many a second, by Little's law. If they
// are too many, it is the time in a full batch.
Seconds steady_answer_time(const PricedDeployment& priced, const Workload& load, PerSecond requests);
// About how long a prompt waits for its first token among few others.
Seconds light_first_token(const PricedDeployment& priced, const Workload& load);

}  // namespace racktwin
