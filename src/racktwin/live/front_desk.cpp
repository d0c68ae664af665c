#include "racktwin/live/front_desk.hpp"

#include <numeric>
#include <utility>

namespace racktwin {
namespace {

// A request's records here, in the simulation and with its listener. Their lists never shrink.
constexpr std::size_t kRecordBytes = 2 * sizeof(Request) + 128;

std::size_t key_bytes_of(const Arrival& arrival) {
  return arrival.blocks.capacity() * sizeof(std::uint64_t);
}

int cached_tokens(const Request& request) {
  return std::accumulate(request.hit_tokens.begin(), request.hit_tokens.end(), 0);
}

}  // namespace

FrontDesk::FrontDesk(int workers, std::uint64_t seed) : lengths_(seed, "lengths"), counters_(workers) {}

Ticket FrontDesk::enter(Arrival arrival, bool stops_by_itself, Listener* listener, Instant now) {
  if (vacant_.empty()) {
    vacant_.push_back(static_cast<Ticket>(visits_.size()));
    visits_.emplace_back();
  }
  const Ticket ticket = vacant_.back();
  vacant_.pop_back();
  visits_[ticket] = {
      .listener = listener, .stops_by_itself = stops_by_itself, .key_bytes = key_bytes_of(arrival)};
  key_bytes_ += visits_[ticket].key_bytes;
  arrival.time = now - Instant();
  arriving_.push_back({.arrival = std::move(arrival), .sent = now, .session = ticket});
  return ticket;
}

std::size_t FrontDesk::held() const {
  return visits_.size() * kRecordBytes + key_bytes_;
}

std::size_t FrontDesk::held_for(const Arrival& arrival) {
  return kRecordBytes + key_bytes_of(arrival);
}

void FrontDesk::leave(Ticket ticket) {
  visits_[ticket].listener = nullptr;
  visits_[ticket].is_builtin = false;
  visits_[ticket].has_left = true;
  ++leavers_;
}

void FrontDesk::set_load(const BuiltinLoad& load, Instant now) {
  load_ = load;
  for (auto ticket = static_cast<Ticket>(visits_.size()); ticket-- > 0 && builtin_ > load.concurrency;) {
    if (!visits_[ticket].is_builtin) continue;
    leave(ticket);
    --builtin_;
  }
  top_up(now);
}

void FrontDesk::top_up(Instant now) {
  while (builtin_ < load_.concurrency) {
    Arrival arrival{.input = load_.input.draw(lengths_), .output = load_.output.draw(lengths_)};
    // Clients that start together would stay in step, so a new one's first answer is cut short at random.
    if (builtin_ + 1 < load_.concurrency) arrival.output = lengths_.between(1, arrival.output);
    visits_[enter(std::move(arrival), false, nullptr, now)].is_builtin = true;
    ++builtin_;
  }
}

void FrontDesk::vacate(Ticket ticket, Instant now) {
  const Visit visit = std::exchange(visits_[ticket], {});
  vacant_.push_back(ticket);
  key_bytes_ -= visit.key_bytes;
  leavers_ -= visit.has_left ? 1 : 0;
  builtin_ -= visit.is_builtin ? 1 : 0;
  top_up(now);
}

std::optional<Instant> FrontDesk::due() const {
  return arriving_.empty() ? std::nullopt : std::optional(arriving_.front().sent);
}

Submission FrontDesk::send(Instant /*now*/) {
  Submission submission = std::move(arriving_.front());
  arriving_.pop_front();
  return submission;
}

void FrontDesk::admitted(const Request& request, Instant now) {
  Visit& visit = visits_[request.session];
  visit.admitted = visit.admitted.value_or(now);
  counters_[request.worker].preemptions += std::max(0, request.preemptions - visit.preemptions);
  visit.preemptions = request.preemptions;
}

void FrontDesk::stepped(const StepRecord& record) {
  if (record.decoding > 0) counters_[record.worker].itl.add(record.first_gap.value(), record.decoding);
}

void FrontDesk::count_prompt(const Request& request, Visit& visit) {
  WorkerCounters& counters = counters_[request.worker];
  visit.first_token = request.first_token;
  counters.prompt_tokens += request.arrival.input;
  counters.prefix_queries += request.arrival.input;
  counters.prefix_hits += cached_tokens(request);
  counters.ttft.add((request.first_token - request.sent).value());
  recent_.first_token(request.first_token - request.sent);
}

void FrontDesk::note_tokens(const Request& request, int generated) {
  Visit& visit = visits_[request.session];
  if (generated <= visit.generated) return;
  if (!visit.first_token) count_prompt(request, visit);
  const int gained = generated - std::exchange(visit.generated, generated);
  counters_[request.worker].generation_tokens += gained;
  totals_.output_tokens += gained;
  recent_.tokens(gained);
  if (visit.listener != nullptr) visit.listener->generated(generated);
}

void FrontDesk::completed(const Request& request, Instant now) {
  const int output = request.arrival.output;
  note_tokens(request, output);
  const Visit& visit = visits_[request.session];
  WorkerCounters& counters = counters_[request.worker];
  const Seconds decoding = now - *visit.first_token;
  const auto tpot = output > 1 ? std::optional(decoding / (output - 1)) : std::nullopt;
  ++(visit.stops_by_itself ? counters.stopped_by_itself : counters.stopped_by_length);
  if (tpot) counters.tpot.add(tpot->value());
  counters.end_to_end.add((now - request.sent).value());
  counters.queue_time.add((*visit.admitted - request.sent).value());
  counters.prefill_time.add((*visit.first_token - *visit.admitted).value());
  counters.decode_time.add(decoding.value());
  counters.prompt_length.add(request.arrival.input);
  counters.output_length.add(output);
  ++totals_.completed;
  recent_.completed(tpot);
  if (visit.listener != nullptr) visit.listener->finished(cached_tokens(request));
  vacate(request.session, now);
}

void FrontDesk::rejected(const Request& request, Rejection /*reason*/, Instant now) {
  const Visit& visit = visits_[request.session];
  ++(visit.has_left ? totals_.abandoned : totals_.lost);
  if (visit.has_left && request.worker != kAnywhere) ++counters_[request.worker].abandoned;
  if (visit.listener != nullptr) visit.listener->lost();
  vacate(request.session, now);
}

}  // namespace racktwin
