#include <utility>

#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {

void Worker::look_for_abandoned(Instant now) {
  if (load_ == 0) return;
  may_hold_abandoned_ = true;
  nudge(now);
}

void Worker::drop_abandoned() {
  may_hold_abandoned_ = false;
  std::vector<RequestId> dropped;
  const auto leaves_queue = [&](RequestId id) {
    if (!host_->is_abandoned(id)) return false;
    const Request& request = host_->request(id);
    if (!request.arrives_prefilled) add_backlog(request, request.expected_hit - request.context());
    dropped.push_back(id);
    return true;
  };
  const auto leaves_batch = [&](RequestId id) {
    if (!host_->is_abandoned(id)) return false;
    Request& request = host_->request(id);
    free_cache(request, request);
    change_running(request, -1);
    dropped.push_back(id);
    return true;
  };
  std::erase_if(queue_, leaves_queue);
  std::erase_if(joining_, leaves_batch);
  for (Lane& lane : lanes_) {
    queued_on_lanes_ -= static_cast<int>(std::erase_if(lane.queue, leaves_queue));
    std::erase_if(lane.prefilling, [&](RequestId id) {
      if (!leaves_batch(id)) return false;
      const Request& request = host_->request(id);
      add_backlog(request, request.computed - request.context());
      return true;
    });
    // From the back, because the last request takes the place of one that stops.
    for (std::size_t at = lane.decoding.size(); at-- > 0;) {
      const RequestId id = lane.decoding[at];
      if (!host_->is_abandoned(id)) continue;
      stop_decoding(id);
      leaves_batch(id);
    }
  }
  load_ -= static_cast<int>(dropped.size());
  for (const RequestId id : dropped) host_->dropped(id);
}

void Worker::report_tokens(const TokenReport& report) const {
  for (const RequestId id : joining_) report(host_->request(id), host_->request(id).generated);
  for (const Lane& lane : lanes_) {
    for (const RequestId id : lane.decoding) report(host_->request(id), generated_by_now(host_->request(id)));
  }
}

}  // namespace racktwin
