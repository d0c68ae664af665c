#include "racktwin/training/timeline.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin::training {
namespace {

constexpr double kMostPasses = 2e6;

std::string slice(std::string_view name, int stage, Seconds start, Seconds length,
                  std::string_view details = {}) {
  return fmt::format(R"(,{}{{"name":"{}","ph":"X","pid":0,"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})",
                     '\n', name, stage, start / kMicrosecond, length / kMicrosecond, details);
}

}  // namespace

void write_timeline(const std::string& path, const Step& step, std::span<const ChunkTime> chunks) {
  const int pp = step.split.pp;
  if (const double passes = 2.0 * step.micro_batches * pp * step.split.vp; passes > kMostPasses) {
    throw InputError("a timeline of {} passes is too long to view; lower the global batch to get {} or fewer",
                     show(passes), show(kMostPasses));
  }
  FileDraft file(path);
  file.write(
      fmt::format(R"({{"traceEvents":[{{"name":"process_name","ph":"M","pid":0,"args":{{"name":"{}"}}}})",
                  to_string(step.split)));
  // Slices are shortened by a hair, so that rounding never makes neighbours overlap.
  constexpr Seconds kGap = 2 * kNanosecond;
  Seconds end;
  for (const ScheduledPass& pass : play_schedule(chunks, pp, step.micro_batches)) {
    file.write(slice(pass.is_backward ? "backward" : "forward", pass.chunk % pp, pass.start,
                     pass.end - pass.start - kGap,
                     fmt::format(R"("micro_batch":{},"chunk":{})", pass.micro_batch, pass.chunk)));
    end = std::max(end, pass.end);
  }
  for (int stage = 0; stage < pp; ++stage) {
    file.write(fmt::format(
        R"(,{0}{{"name":"thread_name","ph":"M","pid":0,"tid":{1},"args":{{"name":"stage {1}"}}}})", '\n',
        stage));
    Seconds start = end;
    for (const Part part :
         {Part::pipeline, Part::data, Part::offload, Part::optimizer, Part::stragglers, Part::power_cap}) {
      if (step.times[part] <= kGap) continue;
      file.write(slice(kPartNames[static_cast<std::size_t>(part)], stage, start, step.times[part] - kGap));
      start += step.times[part];
    }
  }
  file.write("\n]}\n");
  file.commit();
}

}  // namespace racktwin::training
