#include "racktwin/serving/worker/worker.hpp"

namespace racktwin {

void Worker::stop(Instant now) {
  // The whole steps of a stride that is under way were run, though their tokens are lost.
  if (step_ && now - step_->start >= step_->round.period) {
    step_->steps = static_cast<int>((now - step_->start) / step_->round.period);
    step_->end = step_->start + step_->steps * step_->round.period;
    host_->stepped(*step_);
  }
  host_->running_changed(-running_);
  StepPricer* const pricing = own_pricer_;
  *this = Worker(index_, *pricer_, *host_);
  own_pricer_ = pricing;
  is_stopped_ = true;
}

void Worker::set_pricer(StepPricer* pricing, Instant now) {
  own_pricer_ = pricing;
  if (step_) nudge(now);
}

void Worker::withdraw(RequestId id, Instant now) {
  if (std::erase(queue_, id) == 0) {
    Request& request = host_->request(id);
    free_cache(request, request);
    change_running(request, -1);
  }
  --load_;
  nudge(now);
}

}  // namespace racktwin
