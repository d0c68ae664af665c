#pragma once

#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {

// Writes the ops of attention whose positions may be split over ranks, in the ways of docs/long-prompts.md.
class SplitAttention {
 public:
  struct Attending {
    MixerShard shard;
    int heads = 0;
    int value_dim = 0;
    Value chosen = kNothing;
    std::vector<WeightSlice> weights;
  };

  // The cache group divides only a cache that keeps every token.
  SplitAttention(SegmentBuilder& builder, bool keeps_every_token);

  bool gathers_keys() const { return gathers_keys_; }
  // `inputs` are WriteCache's, and `entry` is the columns of the one that has the cache entry.
  Value write_cache(const MixerShard& shard, std::array<Value, 2> inputs, int query_width, Range entry,
                    std::vector<WeightSlice> norms) const;
  Value choose_entries(Select select, Value input, Value query_source) const;
  Value attend(Value queries, Attending attending) const;
  Value attend_latents(Value queries, const LatentAttention& shard, Value chosen,
                       const WeightSlice& kv_up) const;

 private:
  Value gather_keys(Value keys) const;
  Value gather_queries(Value queries) const;
  Value attend_folded(Value queries, const LatentAttention& shard, Value chosen, WeightSlice kv_up) const;

  SegmentBuilder* builder_;
  bool gathers_keys_;
  Group group_ = Group::context;  // that divides the cache, if it is divided
  CacheShare share_;
};

}  // namespace racktwin
