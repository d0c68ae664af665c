#include "racktwin/sharding/layout.hpp"

#include <array>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"

namespace racktwin {
namespace {

constexpr int kMostRanks = 16'384;
constexpr std::string_view kSpellings = "write tp8, tep8, dep32, 4xdep8 or tp=2,dp=16,ep=32,pp=1,cp=1";

struct Axis {
  std::string_view name;
  int Layout::* size;
};

constexpr std::array<Axis, 5> kAxes = {{{"tp", &Layout::tp},
                                        {"dp", &Layout::dp},
                                        {"ep", &Layout::ep},
                                        {"cp", &Layout::cp},
                                        {"pp", &Layout::pp}}};

void apply_term(std::string_view term, Layout& layout, Layout& times_set) {
  const std::size_t name_end = std::min(term.find_first_of("=-0123456789"), term.size());
  const std::string_view name = trim(term.substr(0, name_end));
  std::string_view digits = term.substr(name_end);
  if (digits.starts_with('=')) digits.remove_prefix(1);
  const auto sets = [&](const Axis& axis) {
    return name == axis.name || (name == "tep" && (axis.name == "tp" || axis.name == "ep")) ||
           (name == "dep" && (axis.name == "dp" || axis.name == "ep"));
  };
  bool is_known = false;
  for (const Axis& axis : kAxes) {
    if (!sets(axis) || digits.empty()) continue;
    is_known = true;
    if (++(times_set.*axis.size) > 1) throw InputError("{} is set twice; {}", axis.name, kSpellings);
    layout.*axis.size =
        static_cast<int>(with_origin(name, [&] { return parse_count(digits, 1, kMostRanks); }));
  }
  if (!is_known) throw InputError("{} is no layout; {}", quote(term), kSpellings);
}

}  // namespace

Pool parse_pool(std::string_view text) {
  const std::string lowered = lower_case(trim(text));
  std::string_view rest = lowered;
  Pool pool;
  if (const std::size_t times = rest.find('x'); times != 0 && times < rest.find_first_of("tdecp")) {
    const auto count = [&] { return parse_count(rest.substr(0, times), 1, kMostGpus); };
    pool.workers = static_cast<int>(with_origin("the count of workers", count));
    rest.remove_prefix(times + 1);
  }
  Layout times_set{0, 0, 0, 0, 0};
  for (const std::string_view term : split(rest, ',')) apply_term(trim(term), pool.layout, times_set);
  check_sizes(pool);
  return pool;
}

void check_sizes(const Pool& pool) {
  const Layout& layout = pool.layout;
  const double ranks = 1.0 * layout.tp * layout.dp * layout.cp * layout.pp;
  if (layout.pp > kMostStages) throw InputError("pp={} is too deep; give at most {}", layout.pp, kMostStages);
  if (ranks > kMostRanks || ranks * pool.workers > kMostGpus) {
    throw InputError("{} is too large; a worker may have {} GPUs and a pool {}", to_string(pool),
                     show_count(kMostRanks), show_count(kMostGpus));
  }
  if (layout.stage_ranks() % layout.ep != 0) {
    throw InputError("ep={} does not divide tp x dp x cp = {}; choose a divisor, or write dep{} or tep{}",
                     layout.ep, layout.stage_ranks(), layout.ep, layout.ep);
  }
}

std::string to_string(const Layout& layout) {
  if (layout == Layout{.tp = layout.tp}) return fmt::format("tp{}", layout.tp);
  if (layout == Layout{.tp = layout.tp, .ep = layout.tp}) return fmt::format("tep{}", layout.tp);
  if (layout == Layout{.dp = layout.dp, .ep = layout.dp}) return fmt::format("dep{}", layout.dp);
  std::vector<std::string> terms;
  for (const Axis& axis : kAxes) {
    // 12xpp=3 reads badly, so a layout always opens with its attention.
    const bool opens = axis.size == &Layout::tp && layout.dp == 1;
    if (layout.*axis.size > 1 || opens) terms.push_back(fmt::format("{}={}", axis.name, layout.*axis.size));
  }
  return join(terms, ",");
}

std::string to_string(const Pool& pool) {
  return pool.workers == 1 ? to_string(pool.layout)
                           : fmt::format("{}x{}", pool.workers, to_string(pool.layout));
}

Rank rank_at(const Layout& layout, int index) {
  return {.tp = index % layout.tp,
          .cp = index / layout.tp % layout.cp,
          .dp = index / (layout.tp * layout.cp) % layout.dp,
          .pp = index / layout.stage_ranks()};
}

int index_of(const Layout& layout, Rank rank) {
  return ((rank.pp * layout.dp + rank.dp) * layout.cp + rank.cp) * layout.tp + rank.tp;
}

int group_size(const Layout& layout, Group group) {
  switch (group) {
    case Group::cache:
      return layout.dcp;
    case Group::tensor:
      return layout.tp;
    case Group::context:
      return layout.cp;
    case Group::data:
      return layout.cp * layout.dp;
    case Group::stage:
      break;
  }
  return layout.stage_ranks();
}

int group_stride(const Layout& layout, Group group) {
  return group == Group::context || group == Group::data ? layout.tp : 1;
}

std::vector<int> members(const Layout& layout, Rank rank, Group group) {
  const int size = group_size(layout, group);
  const int stride = group_stride(layout, group);
  const int index = index_of(layout, rank);
  const int first = index - index / stride % size * stride;
  std::vector<int> indices(size);
  for (int member = 0; member < size; ++member) indices[member] = first + member * stride;
  return indices;
}

}  // namespace racktwin
