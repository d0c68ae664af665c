#include "racktwin/emulator/step.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "racktwin/core/error.hpp"

namespace racktwin::emulator {

void require_tokens(std::span<const int> ids, int vocabulary) {
  for (const int id : ids) {
    if (id >= 0 && id < vocabulary) continue;
    throw InputError("token {} is outside the model's vocabulary; its ids run from 0 to {}", id,
                     vocabulary - 1);
  }
}

Token Token::followed_by(int next_id) const {
  Token next{
      .id = next_id, .sequence = sequence, .position = position + 1, .lane = lane, .recent = {next_id}};
  std::copy(recent.begin(), recent.end() - 1, next.recent.begin() + 1);
  return next;
}

Step::Step(std::vector<Token> tokens, const Layout& layout)
    : tokens_(std::move(tokens)), layout_(layout), local_(layout.dp * layout.cp) {
  for (int index = 0; index < size(); ++index) {
    const Token& token = tokens_[index];
    local_.at(token.lane * layout.cp + context_owner(token.position, layout.cp)).push_back(index);
  }
}

RowList Step::own_prefix(Rank rank) const {
  const CacheShare share{layout_.dcp, rank.tp % layout_.dcp};
  RowList prefix;
  std::set<int> sequences;
  for (const int token : rows(Rows::prefilling, rank)) {
    if (sequences.insert(tokens_[token].sequence).second)
      prefix.insert(prefix.end(), share.entries_among(tokens_[token].position), token);
  }
  return prefix;
}

RowList Step::joined(Rows kind, Rank rank, Group group) const {
  RowList all;
  for (const int member : members(layout_, rank, group)) {
    const RowList theirs = rows(kind, rank_at(layout_, member));
    all.insert(all.end(), theirs.begin(), theirs.end());
  }
  return all;
}

RowList Step::rows(Rows kind, Rank rank) const {
  const RowList& own = local(rank);
  const auto those = [&](bool Token::* mark, bool value) {
    RowList kept = own;
    std::erase_if(kept, [&](int token) { return tokens_[token].*mark != value; });
    return kept;
  };
  switch (kind) {
    case Rows::local:
      return own;
    case Rows::share: {
      const Range share = share_of(static_cast<int>(own.size()), layout_.tp, rank.tp);
      return {own.begin() + share.begin, own.begin() + share.end};
    }
    case Rows::lane:
      return joined(Rows::local, rank, Group::context);
    case Rows::worker:
      return joined(Rows::local, rank, Group::data);
    case Rows::sampled:
    case Rows::merged:
      return those(&Token::sampled, true);
    case Rows::decoding:
    case Rows::prefilling:
      return those(&Token::decodes, kind == Rows::decoding);
    case Rows::own_prefix:
      return own_prefix(rank);
    case Rows::prefix:
      return joined(Rows::own_prefix, rank, Group::cache);
    case Rows::routed:
      break;
  }
  throw std::logic_error("only Dispatch knows the routed rows");
}

}  // namespace racktwin::emulator
