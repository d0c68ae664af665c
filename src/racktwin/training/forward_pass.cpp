#include "racktwin/training/forward_pass.hpp"

#include "racktwin/model/parts.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin::training {

ForwardPass::ForwardPass(const Task& task)
    : model_(task.model), with_mtp_(task.with_mtp), units_(task.model.layers() + 2) {
  set_every_format(model_, Format::bf16);
  set_format(model_, "weights", {task.precision});
  const Program whole = program({});
  const std::vector<Visit>& visits = whole.forward.visits;
  units_.front() = {visits.front().segment};
  units_.back() = {visits.back().segment};
  for (const Visit& visit : visits) {
    if (visit.block != Visit::kNoBlock) units_[model_.blocks[visit.block].layer + 1].push_back(visit.segment);
  }
  const int first_draft = static_cast<int>(whole.forward.segments.size());
  for (const Visit& visit : whole.draft.visits) units_.back().push_back(first_draft + visit.segment);
  segments_ = first_draft + static_cast<int>(whole.draft.segments.size());
}

Program ForwardPass::program(const Split& split) const {
  return lower(model_, {.tp = split.tp, .cp = split.cp, .ep = split.ep}, {},
               {.with_draft = with_mtp_, .for_training = true, .training_expert_tp = split.etp});
}

}  // namespace racktwin::training
