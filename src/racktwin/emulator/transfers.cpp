#include "racktwin/emulator/transfers.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/emulator/row_math.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin::emulator {
namespace {

std::span<float> flat(Matrix values) {
  return {values.data, values.rows * values.columns};
}

// As the quantiser packs it, scales included.
Bytes packed_row(int width, Format format) {
  if (!traits(format).scale) return width * bytes_per_element(format);
  Scratch row(1, width);
  const Quantized packed = quantize(row.matrix(), {.format = format, .operand = Operand::activations});
  return Bytes(static_cast<double>(packed.elements.size() + packed.scales.size()));
}

// The members' rows, one after another, must be those of the whole buffer.
template <typename Side>
void expect_parts(std::span<const RankOp* const> group, const RowList& whole, Side side) {
  RowList joined;
  for (const RankOp* member : group) {
    const RowList& part = side(*member).rows;
    joined.insert(joined.end(), part.begin(), part.end());
  }
  expect_fit(joined == whole, "a collective's parts do not make up its whole");
}

const Activation& input_of(const RankOp& on) {
  return *on.inputs[0];
}

const Activation& output_of(const RankOp& on) {
  return on.output;
}

// Of an all-reduce.
void give_term(const RankOp& on) {
  const std::optional<SplitNorm>& norm = std::get<Communicate>(on.op.action).squares;
  if (!norm) return copy_matrix(on.input(0), on.output.values);
  for (const auto& [columns, slot] : norm->spans) {
    for (std::size_t row = 0; row < on.output.rows.size() && columns.size() > 0; ++row) {
      on.output.values.row(row)[slot] =
          mean_square(on.input(0).row(row).subspan(columns.begin, columns.size())) /
          static_cast<float>(norm->parts);
    }
  }
}

// A row of `sender` that travels to `receiver`, where it is row `place`. Both count from the stage's first.
struct Journey {
  std::size_t sender = 0;
  std::size_t row = 0;
  std::size_t receiver = 0;
  std::size_t place = 0;
};

// By sender, then row, then receiver. Each rank's routes are its op's second input.
std::vector<Journey> plan_journeys(std::span<const RankOp> stage, const Exchange& action) {
  std::vector<Journey> journeys;
  std::vector<std::size_t> received(stage.size());
  std::vector<int> receivers(action.top_k);
  for (std::size_t sender = 0; sender < stage.size(); ++sender) {
    const Activation& routes = *stage[sender].inputs[1];
    for (std::size_t row = 0; row < routes.rows.size(); ++row) {
      const int position = stage[sender].step[routes.rows[row]].position;
      for (int choice = 0; choice < action.top_k; ++choice) {
        receivers[choice] = action.slots.rank_for(chosen_expert(routes.values.row(row), choice), position);
      }
      std::ranges::sort(receivers);
      for (const std::size_t receiver :
           std::span(receivers.begin(), std::ranges::unique(receivers).begin())) {
        journeys.push_back({sender, row, receiver, received.at(receiver)++});
      }
    }
  }
  return journeys;
}

std::vector<RowList> routed_rows(std::span<const RankOp> stage, std::span<const Journey> journeys) {
  std::vector<RowList> rows(stage.size());
  for (const Journey& each : journeys)
    rows[each.receiver].push_back(stage[each.sender].inputs[1]->rows[each.row]);
  return rows;
}

}  // namespace

Activation make_activation(PooledMemory& pool, int gpu, Rows kind, RowList rows, int width, Format format) {
  const std::size_t height = rows.size();
  const Bytes size = static_cast<double>(height) * packed_row(width, format);
  Activation made{kind, std::move(rows), format,
                  pool.allocate(Place::hbm(gpu), height * width, size, "activations")};
  made.values = {pool.local(gpu, made.memory.address(), made.memory.size()).data(), height,
                 static_cast<std::size_t>(width)};
  return made;
}

void Transfers::make_output(const RankOp& on, RowList rows, Format format) {
  on.output = make_activation(pool_, gpu_of(on), on.op.rows, std::move(rows), on.op.width, format);
}

void Transfers::run(std::span<const RankOp> stage, const Communicate& action) {
  for (const RankOp& on : stage)
    make_output(on, on.step.rows(on.op.rows, on.program.rank), on.program.activations);
  for (const RankOp& leader : stage) {
    const std::vector<int> gpus = members(leader.program.layout, leader.program.rank, action.group);
    if (gpus.front() != gpu_of(leader)) continue;
    std::vector<const RankOp*> group;
    group.reserve(gpus.size());
    for (const int gpu : gpus) group.push_back(&stage[gpu - gpu_of(stage.front())]);
    switch (action.collective) {
      case Collective::all_reduce:
        all_reduce(group);
        break;
      case Collective::all_gather:
        leader.op.rows == input_of(leader).kind ? gather_columns(group) : gather_rows(group);
        break;
      case Collective::reduce_scatter:
        leader.op.rows == input_of(leader).kind ? reduce_scatter_columns(group) : reduce_scatter(group);
        break;
      default:
        expect_fit(action.collective == Collective::alltoall, "a collective that is not emulated");
        alltoall(group);
    }
  }
}

void Transfers::all_reduce(Members group) {
  std::vector<Address> buffers;
  for (const RankOp* on : group) {
    expect_fit(on->output.rows == group[0]->output.rows, "the terms of a sum have different rows");
    give_term(*on);
    buffers.push_back(on->output.memory.address());
  }
  emulator::all_reduce(pool_, buffers, group[0]->output.memory.size(), algorithm_);
  for (const RankOp* on : group) round_values(on->output.values, on->output.format);
}

void Transfers::gather_rows(Members group) {
  expect_parts(group, group[0]->output.rows, input_of);
  std::vector<Address> buffers;
  std::vector<std::size_t> counts;
  std::size_t first = 0;
  for (const RankOp* on : group) {
    const Activation& part = input_of(*on);
    copy_matrix(part.values, on->output.values.slice_rows(first, part.rows.size()));
    first += part.rows.size();
    buffers.push_back(on->output.memory.address());
    counts.push_back(part.memory.size());
  }
  all_gather(pool_, buffers, counts, algorithm_);
}

// The parts are gathered end to end, and then each member lays them side by side.
void Transfers::gather_columns(Members group) {
  std::vector<Address> buffers;
  std::vector<std::size_t> counts;
  std::size_t offset = 0;
  for (const RankOp* on : group) {
    const ConstMatrix part = on->input(0);
    counts.push_back(part.rows * part.columns);
    expect_fit(offset + counts.back() <= on->output.memory.size(), "gathered columns are too many");
    copy_matrix(part, {on->output.values.data + offset, part.rows, part.columns});
    offset += counts.back();
    buffers.push_back(on->output.memory.address());
  }
  all_gather(pool_, buffers, counts, algorithm_);
  for (const RankOp* on : group) {
    const Matrix whole = on->output.values;
    if (whole.rows < 2) continue;
    const std::vector<float> gathered(whole.data, whole.data + offset);
    std::size_t column = 0;
    for (const std::size_t count : counts) {
      const std::size_t width = count / whole.rows;
      copy_matrix({gathered.data() + column * whole.rows, whole.rows, width},
                  whole.slice_columns(column, width));
      column += width;
    }
  }
}

void Transfers::reduce_scatter(Members group) {
  std::vector<Activation> sums;
  std::vector<Address> buffers;
  std::vector<std::size_t> counts;
  expect_parts(group, input_of(*group[0]).rows, output_of);
  for (const RankOp* on : group) {
    const Activation& term = input_of(*on);
    expect_fit(term.rows == input_of(*group[0]).rows, "the terms of a sum have different rows");
    sums.push_back(
        make_activation(pool_, gpu_of(*on), term.kind, term.rows, on->op.width, on->output.format));
    copy_matrix(term.values, sums.back().values);
    buffers.push_back(sums.back().memory.address());
    counts.push_back(on->output.memory.size());
  }
  emulator::reduce_scatter(pool_, buffers, counts, algorithm_);
  std::size_t first = 0;
  for (std::size_t member = 0; member < group.size(); ++member) {
    const Activation& own = group[member]->output;
    copy_matrix(sums[member].values.slice_rows(first, own.values.rows), own.values);
    round_values(own.values, own.format);
    first += own.values.rows;
  }
}

// Each member first lays the members' columns end to end.
void Transfers::reduce_scatter_columns(Members group) {
  const std::size_t rows = group[0]->output.rows.size();
  const int width = group[0]->op.width;
  const auto members = static_cast<int>(group.size());
  std::vector<Activation> sums;
  std::vector<Address> buffers;
  const auto part_of = [&](const Activation& sum, int member) {
    return Matrix{sum.values.data + member * rows * width, rows, static_cast<std::size_t>(width)};
  };
  for (const RankOp* on : group) {
    const ConstMatrix term = on->input(0, members * width);
    sums.push_back(make_activation(pool_, gpu_of(*on), on->op.rows, on->output.rows, members * width,
                                   on->output.format));
    for (int member = 0; member < members; ++member)
      copy_matrix(term.slice_columns(std::size_t{1} * member * width, width), part_of(sums.back(), member));
    buffers.push_back(sums.back().memory.address());
  }
  emulator::reduce_scatter(pool_, buffers, std::vector(group.size(), rows * width), algorithm_);
  for (int member = 0; member < members; ++member) {
    const Activation& own = group[member]->output;
    copy_matrix(part_of(sums[member], member), own.values);
    round_values(own.values, own.format);
  }
}

void Transfers::alltoall(Members group) {
  for (std::size_t sender = 0; sender < group.size(); ++sender) {
    const Activation& sent = input_of(*group[sender]);
    expect_parts(group, sent.rows, output_of);
    std::size_t row = 0;
    for (const RankOp* receiver : group) {
      const Activation& into = receiver->output;
      expect_fit(into.values.columns == group.size() * sent.values.columns,
                 "an all-to-all has the wrong width");
      for (std::size_t place = 0; place < into.values.rows; ++place) {
        const Address to = into.memory.address() + place * into.values.columns + sender * sent.values.columns;
        pool_.write(gpu_of(*group[sender]), to, sent.values.row(row++));
      }
    }
  }
}

void Transfers::run(std::span<const RankOp> stage, const Exchange& action) {
  action.direction == Exchange::Direction::dispatch ? dispatch(stage, action) : combine(stage, action);
}

void Transfers::dispatch(std::span<const RankOp> stage, const Exchange& action) {
  const std::vector<Journey> journeys = plan_journeys(stage, action);
  std::vector<RowList> rows = routed_rows(stage, journeys);
  std::vector<Scratch> rounded;
  for (std::size_t member = 0; member < stage.size(); ++member) {
    const RankOp& on = stage[member];
    const Activation& tokens = input_of(on);
    expect_fit(tokens.rows == on.inputs[1]->rows, "tokens and routes have different rows");
    copy_matrix(tokens.values, rounded.emplace_back(tokens.values.rows, on.op.width).matrix());
    if (action.format != tokens.format) round_values(rounded.back().matrix(), action.format);
    make_output(on, rows[member], action.format);
    Activation routes = make_activation(pool_, gpu_of(on), Rows::routed, std::move(rows[member]),
                                        2 * action.top_k, Format::fp32);
    on.output.routes = routes.values;
    on.output.route_memory = std::move(routes.memory);
  }
  for (const Journey& each : journeys) {
    const RankOp& sender = stage[each.sender];
    const Activation& into = stage[each.receiver].output;
    pool_.write(gpu_of(sender), into.memory.address() + each.place * into.values.columns,
                rounded[each.sender].matrix().row(each.row));
    const Bytes before = pool_.traffic().fabric();
    pool_.write(gpu_of(sender), into.route_memory.address() + each.place * into.routes.columns,
                sender.inputs[1]->values.row(each.row));
    route_bytes_ += pool_.traffic().fabric() - before;
  }
}

void Transfers::combine(std::span<const RankOp> stage, const Exchange& action) {
  const std::vector<Journey> journeys = plan_journeys(stage, action);
  const std::vector<RowList> rows = routed_rows(stage, journeys);
  for (std::size_t member = 0; member < stage.size(); ++member) {
    expect_fit(input_of(stage[member]).rows == rows[member],
               "the results to combine are not of the routed rows");
    make_output(stage[member], stage[member].inputs[1]->rows, action.format);
  }
  std::vector<float> result(stage.front().op.width);
  for (const Journey& each : journeys) {
    const RankOp& owner = stage[each.sender];
    pool_.read(gpu_of(owner), input_of(stage[each.receiver]).memory.address() + each.place * result.size(),
               result);
    add_scaled(result, 1, owner.output.values.row(each.row));
  }
  for (const RankOp& on : stage) round_values(on.output.values, action.format);
}

void Transfers::run(std::span<const RankOp> stage, const Relay& action) {
  for (const RankOp& on : stage) {
    if (action.direction == Relay::Direction::from_previous_stage) {
      std::list<Activation>& arrived = arrived_[gpu_of(on)];
      expect_fit(!arrived.empty() && std::cmp_equal(arrived.front().values.columns, on.op.width),
                 "nothing of this width came from the stage before");
      on.output = std::move(arrived.front());
      arrived.pop_front();
      continue;
    }
    Rank next = on.program.rank;
    ++next.pp;
    const int peer = index_of(on.program.layout, next);
    const Activation& sent = input_of(on);
    expect_fit(std::cmp_equal(sent.values.columns, on.op.width), "a relay has the wrong width");
    const Activation& into = arrived_[peer].emplace_back(
        make_activation(pool_, peer, sent.kind, sent.rows, on.op.width, sent.format));
    pool_.write(gpu_of(on), into.memory.address(), flat(sent.values));
  }
}

}  // namespace racktwin::emulator
