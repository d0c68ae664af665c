#include "racktwin/launch/writer.hpp"

#include <cmath>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin::launch {

extern const Writer kVllmWriter, kSglangWriter, kTrtllmWriter;

int WorkerOrder::lane_batch() const {
  return divide_up(max_batch, layout.dp);
}

int WorkerOrder::balance_steps() const {
  if (role != WorkerRole::aggregated || layout.dp == 1) return 0;
  return static_cast<int>(std::lround(engine().timing.balance_steps));
}

const Writer* writer_of(const Engine& engine) {
  for (const Writer* writer : {&kVllmWriter, &kSglangWriter, &kTrtllmWriter}) {
    if (writer->name == engine.kernel_libraries) return writer;
  }
  return nullptr;
}

}  // namespace racktwin::launch
