#pragma once

#include <memory>
#include <string>
#include <vector>

#include "racktwin/io/files.hpp"
#include "racktwin/serving/observer.hpp"

// Files that record a run as it goes, in constant memory.
namespace racktwin {

class RunFile : public Observer {
 public:
  explicit RunFile(const std::string& path) : file_(path) {}
  // Until this is called, the path keeps what it had.
  virtual void finish() { file_.commit(); }

 protected:
  void write(std::string_view text) { file_.write(text); }

 private:
  FileDraft file_;
};

// One CSV row for each request, in the order in which they end.
std::unique_ptr<RunFile> make_requests_csv(const std::string& path);

// Each worker's steps and the queue's length, in the Trace Event format that Perfetto opens.
std::unique_ptr<RunFile> make_timeline(const std::string& path);

}  // namespace racktwin
