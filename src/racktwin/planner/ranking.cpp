#include "racktwin/planner/ranking.hpp"

namespace racktwin {

std::optional<Candidate> Ranking::next() {
  if (entries_.empty()) return std::nullopt;
  const Candidate taken = entries_.top().scored.candidate;
  const bool led_family = entries_.top().leads_family;
  entries_.pop();
  if (!led_family) return taken;
  for (const Candidate& member : space_->family_of(taken)) {
    const std::optional<Score> score = merit_(member);
    if (score && member.key() != taken.key()) entries_.push({{*score, member}, false});
  }
  return taken;
}

}  // namespace racktwin
