#include "racktwin/workload/trace/session_index.hpp"

#include <algorithm>

#include "racktwin/core/random.hpp"

namespace racktwin::trace {
namespace {

std::uint64_t key_of(std::string_view id) {
  if (id.ends_with(".0")) id.remove_suffix(2);  // pandas, in a column with blanks
  return Random(0, id).bits();
}

// As the column's number, or kUnknown.
double amount_in(const RowSource& source, Field field) {
  const auto number = source.text(field).empty() ? std::nullopt : source.number(field);
  return number ? std::max(*number, 0.0) : Turn::kUnknown;
}

}  // namespace

int SessionIndex::open() {
  sessions_.push_back({size()});
  return size() - 1;
}

int SessionIndex::named(std::string_view id) {
  const auto [place, is_new] = by_id_.try_emplace(key_of(id), size());
  return is_new ? open() : place->second;
}

// Only a chain's loose ends are remembered, so a second answer to one turn opens a session of its own.
int SessionIndex::linked(std::string_view id, std::string_view parent) {
  const bool has_parent = !parent.empty() && key_of(parent) != key_of("-1");
  const auto before = has_parent ? by_id_.extract(key_of(parent)) : decltype(by_id_)::node_type();
  const auto after = by_id_.extract(~key_of(id));
  const int session = before ? before.mapped() : after ? after.mapped() : open();
  if (after) sessions_[whole_of(after.mapped())].joined_to = whole_of(session);
  if (!after) by_id_[key_of(id)] = session;
  if (has_parent && !before) by_id_[~key_of(parent)] = session;
  return session;
}

int SessionIndex::whole_of(int session) {
  while (sessions_[session].joined_to != session) {
    int& next = sessions_[session].joined_to;
    session = next = sessions_[next].joined_to;
  }
  return session;
}

Turn SessionIndex::read(const RowSource& source) {
  const std::string_view id = source.text(Field::session);
  if (id.empty()) return {};
  const Columns& columns = source.columns();
  const std::string_view spawner = source.text(Field::spawner);
  const std::string_view mode = source.text(Field::context_mode);
  Turn turn;
  turn.session = columns.places.of(Field::parent) ? linked(id, source.text(Field::parent)) : named(id);
  turn.is_subagent = !spawner.empty();
  turn.family = turn.is_subagent ? named(spawner) : turn.session;
  turn.has_only_full_ids = !source.text(Field::id_scope).empty();
  turn.has_local_ids = source.text(Field::id_scope) == "local";
  turn.adds_to_history = mode.empty() ? columns.format != nullptr && columns.format->adds_to_history
                                      : mode.starts_with("deltas");
  turn.reusable = static_cast<int>(std::min<double>(amount_in(source, Field::reused), kLongestLength));
  turn.pause = amount_in(source, Field::pause);
  turn.latency = std::max(amount_in(source, Field::latency), 0.0);

  const std::string_view time = source.text(Field::time);
  Session& session = sessions_[turn.session];
  session.is_subagent = turn.is_subagent;
  session.starts_at_zero |= !time.empty() && time.find_first_not_of("0.,") == std::string_view::npos;
  return turn;
}

bool SessionIndex::all_start_at_zero() const {
  const auto at_zero = [](const Session& session) { return session.starts_at_zero && !session.is_subagent; };
  const auto count = std::ranges::count_if(sessions_, at_zero);
  return count > 1 && count == std::ranges::count(sessions_, false, &Session::is_subagent);
}

}  // namespace racktwin::trace
