#include "racktwin/questions/run_files.hpp"

#include <fmt/ranges.h>
#include <set>

#include "racktwin/serving/measurement.hpp"

namespace racktwin {
namespace {

class RequestsCsv : public RunFile {
 public:
  explicit RequestsCsv(const std::string& path) : RunFile(path) {
    write(
        "request,arrival_s,input_tokens,output_tokens,status,ttft_ms,tpot_ms,e2e_latency_ms,worker,"
        "preemptions,"
        "hbm_hit_tokens,peer_hit_tokens,grace_hit_tokens,cluster_hit_tokens,ssd_hit_tokens\n");
  }

  void completed(const Request& request, Instant now) override {
    const std::optional<Seconds> tpot = tpot_of(request, now);
    write(fmt::format("{},completed,{:.3f},{},{:.3f},{},{},{}\n", opening(request),
                      (request.first_token - request.sent) / kMillisecond,
                      tpot ? fmt::format("{:.4f}", *tpot / kMillisecond) : "",
                      (now - request.sent) / kMillisecond, request.worker, request.preemptions,
                      fmt::join(request.hit_tokens, ",")));
  }

  void rejected(const Request& request, Rejection reason, Instant /*now*/) override {
    write(fmt::format("{},{},,,,,,,,,,\n", opening(request),
                      std::array{"rejected_context_limit", "rejected_cache_size",
                                 "lost"}[static_cast<std::size_t>(reason)]));
  }

 private:
  static std::string opening(const Request& request) {
    return fmt::format("{},{:.6f},{},{}", request.number, (request.sent - Instant()).value(),
                       request.arrival.input, request.arrival.output);
  }
};

class Timeline : public RunFile {
 public:
  explicit Timeline(const std::string& path) : RunFile(path) {
    write(
        R"({"displayTimeUnit":"ms","traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"workers"}})");
  }

  void stepped(const StepRecord& record) override {
    if (!has_room()) return;
    if (named_.insert(record.worker).second) {
      event(fmt::format(R"("ph":"M","pid":1,"tid":{0},"name":"thread_name","args":{{"name":"{1} {2}"}})",
                        record.worker + 1, name_of(record.role), record.worker));
    }
    const char* name =
        record.batch.prefill_tokens == 0 ? "decode" : (record.decoding > 0 ? "mixed" : "prefill");
    event(fmt::format(R"("ph":"X","pid":1,"tid":{},"name":"{}","ts":{:.3f},"dur":{:.3f},)"
                      R"("args":{{"steps":{},"decoding":{},"prefill_tokens_per_rank":{}}})",
                      record.worker + 1, name, microseconds(record.start),
                      (record.end - record.start) / kMicrosecond, record.steps, record.decoding,
                      record.batch.prefill_tokens));
  }

  void time_passed(Instant from, Instant /*until*/, Population population) override {
    if (!has_room() || (population.running == last_.running && population.waiting == last_.waiting)) return;
    last_ = population;
    event(
        fmt::format(R"("ph":"C","pid":1,"name":"requests","ts":{:.3f},"args":{{"running":{},"waiting":{}}})",
                    microseconds(from), population.running, population.waiting));
  }

  void finish() override {
    if (!has_room())
      event(
          R"("ph":"M","pid":1,"name":"process_labels","args":{"labels":"cut short; choose a window with --from and --until"})");
    write("\n]}\n");
    RunFile::finish();
  }

 private:
  // About 300 MB, which is near the most that a browser opens.
  static constexpr int kMostEvents = 2'000'000;

  static double microseconds(Instant time) { return (time - Instant()) / kMicrosecond; }
  bool has_room() const { return events_ < kMostEvents; }
  void event(std::string_view fields) {
    ++events_;
    write(fmt::format(",\n{{{}}}", fields));
  }

  std::set<int> named_;
  Population last_;
  int events_ = 0;
};

}  // namespace

std::unique_ptr<RunFile> make_requests_csv(const std::string& path) {
  return std::make_unique<RequestsCsv>(path);
}

std::unique_ptr<RunFile> make_timeline(const std::string& path) {
  return std::make_unique<Timeline>(path);
}

}  // namespace racktwin
