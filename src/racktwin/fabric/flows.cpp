#include "racktwin/fabric/flows.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <queue>

#include "racktwin/core/error.hpp"
#include "racktwin/core/interrupt.hpp"

namespace racktwin {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// Flows whose ends are this close, as a share of the youngest flow's age, end together with the last of them.
// That bounds the steps by the spread of the ends, and not by their number.
constexpr double kTie = 1e-3;
constexpr double kRounding = 1e-9;

using Ranked = std::pair<double, int>;
struct RanksLater {
  bool operator()(const Ranked& a, const Ranked& b) const { return a.first > b.first; }
};
using LeastFirst = std::priority_queue<Ranked, std::vector<Ranked>, RanksLater>;

// The flows under way and their rates, in bytes and seconds.
class Sharing {
 public:
  Sharing(std::span<const BytesPerSecond> link_rates, std::span<const LinkFlow> flows)
      : links_(link_rates.size()), flows_(flows.size()) {
    for (std::size_t link = 0; link < links_.size(); ++link) links_[link].rate = link_rates[link].value();
    for (std::size_t flow = 0; flow < flows.size(); ++flow) {
      flows_[flow].left = flows[flow].size.value();
      flows_[flow].first_use = static_cast<std::uint32_t>(uses_.size());
      uses_.insert(uses_.end(), flows[flow].route.begin(), flows[flow].route.end());
      flows_[flow].end_use = static_cast<std::uint32_t>(uses_.size());
    }
  }

  const std::vector<int>& moving() const { return moving_; }

  void add(int flow) {
    moving_.push_back(flow);
    for (const LinkUse& use : route(flow)) {
      Link& link = links_[use.link];
      if (link.flows.empty()) busy_links_.push_back(use.link);
      link.flows.push_back(flow);
      link.shares += use.share;
    }
  }

  // Progressive filling: all rates rise together, and a link that fills fixes those of its flows.
  // Returns the time until the first of them ends.
  double share_out() {
    ++round_;
    std::vector<Ranked> levels(busy_links_.size());
    std::ranges::transform(busy_links_, levels.begin(), [&](int index) {
      Link& link = links_[index];
      link.spare = link.rate;
      link.open_shares = link.shares;
      link.open_flows = std::ssize(link.flows);
      return Ranked(link.spare / link.open_shares, index);
    });
    LeastFirst filling(RanksLater(), std::move(levels));
    double soonest = kNever;
    for (auto open_flows = std::ssize(moving_); open_flows > 0;) {
      const int index = filling.top().second;
      filling.pop();
      const Link& link = links_[index];
      if (link.open_flows == 0) continue;
      // A link's level only rises as others fill, so a stale entry just goes back in.
      const double level = std::max(0.0, link.spare / link.open_shares);
      if (!filling.empty() && level > filling.top().first) {
        filling.emplace(level, index);
      } else {
        open_flows -= link.open_flows;
        soonest = std::min(soonest, fix_rates(index, level) / level);
      }
    }
    return soonest;
  }

  // The time until the last of the ends that come within `limit`.
  double last_end_within(double limit) const {
    double last = 0;
    for (const int index : moving_) {
      const Moving& flow = flows_[index];
      if (flow.left <= flow.rate * limit) last = std::max(last, flow.left / flow.rate);
    }
    return last;
  }

  // Moves every flow on by `step`, and appends those that end to `ended`.
  void advance(double step, std::vector<int>& ended) {
    const std::size_t before = ended.size();
    std::erase_if(moving_, [&](int index) {
      Moving& flow = flows_[index];
      const double moved = flow.rate * step;
      flow.left -= moved;
      if (flow.left > moved * kRounding) return false;
      ended.push_back(index);
      return true;
    });
    for (const int flow : std::span(ended).subspan(before)) {
      for (const LinkUse& use : route(flow)) {
        Link& link = links_[use.link];
        *std::ranges::find(link.flows, flow) = link.flows.back();
        link.flows.pop_back();
        link.shares = link.flows.empty() ? 0 : link.shares - use.share;
      }
    }
    std::erase_if(busy_links_, [&](int link) { return links_[link].flows.empty(); });
  }

 private:
  struct Link {
    double rate = 0;
    double shares = 0;
    // While filling: what the flows with a fixed rate leave, and the flows without one.
    double spare = 0;
    double open_shares = 0;
    std::ptrdiff_t open_flows = 0;
    std::vector<int> flows;
  };
  struct Moving {
    double left = 0;
    double rate = 0;
    std::uint32_t fixed_in_round = 0;
    std::uint32_t first_use = 0;
    std::uint32_t end_use = 0;
  };

  std::span<const LinkUse> route(int flow) const {
    return {uses_.data() + flows_[flow].first_use, uses_.data() + flows_[flow].end_use};
  }

  // Returns the fewest bytes that any of those flows has left.
  double fix_rates(int full, double rate) {
    double fewest = kNever;
    for (const int index : links_[full].flows) {
      Moving& flow = flows_[index];
      if (flow.fixed_in_round == round_) continue;
      flow.fixed_in_round = round_;
      flow.rate = rate;
      fewest = std::min(fewest, flow.left);
      for (const LinkUse& use : route(index)) {
        if (use.link == full) continue;
        Link& link = links_[use.link];
        link.spare -= rate * use.share;
        link.open_shares -= use.share;
        --link.open_flows;
      }
    }
    return fewest;
  }

  std::vector<Link> links_;
  std::vector<Moving> flows_;
  std::vector<LinkUse> uses_;
  std::vector<int> moving_;
  std::vector<int> busy_links_;
  std::uint32_t round_ = 0;
};

}  // namespace

std::vector<Seconds> simulate_flows(std::span<const BytesPerSecond> link_rates,
                                    std::span<const LinkFlow> flows) {
  Sharing sharing(link_rates, flows);
  LeastFirst waiting;
  for (int flow = 0; flow < std::ssize(flows); ++flow)
    waiting.emplace((flows[flow].start + flows[flow].latency).value(), flow);
  std::vector<Seconds> ends(flows.size());
  std::vector<int> ended;
  double now = 0;
  double last_start = 0;
  while (!sharing.moving().empty() || !waiting.empty()) {
    check_interrupt();
    const double until_first = sharing.share_out();
    const double until_end =
        std::max(until_first, sharing.last_end_within(until_first + kTie * (now + until_first - last_start)));
    const double next_start = waiting.empty() ? kNever : waiting.top().first;
    if (until_end == kNever && next_start == kNever)
      throw Infeasible("flow {} never ends: a link on its route carries nothing", sharing.moving().front());
    ended.clear();
    sharing.advance(std::min(until_end, next_start - now), ended);
    now = until_end < next_start - now ? now + until_end : next_start;
    for (; !waiting.empty() && waiting.top().first <= now; waiting.pop()) {
      const int flow = waiting.top().second;
      if (flows[flow].size > Bytes() && !flows[flow].route.empty()) {
        sharing.add(flow);
        last_start = now;
      } else {
        ended.push_back(flow);
      }
    }
    for (const int flow : ended) ends[flow] = Seconds(now);
  }
  return ends;
}

}  // namespace racktwin
