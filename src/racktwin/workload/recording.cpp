#include "racktwin/workload/recording.hpp"

namespace racktwin {

class Recording::Stream : public ArrivalStream {
 public:
  explicit Stream(const Recording& recording) : recording_(recording) {}
  std::optional<Arrival> next() override {
    const std::vector<Arrival>& held = recording_.held_;
    if (held.empty()) return recording_.reader_.next();
    return played_ < held.size() ? std::optional(held[played_++]) : std::nullopt;
  }

 private:
  const Recording& recording_;
  std::size_t played_ = 0;
};

void Recording::hold_in_memory() {
  while (auto arrival = reader_.next()) held_.push_back(std::move(*arrival));
}

std::unique_ptr<ArrivalStream> Recording::play() const {
  if (held_.empty()) reader_.rewind();
  return std::make_unique<Stream>(*this);
}

}  // namespace racktwin
