#include "racktwin/launch/writer.hpp"

namespace racktwin::launch {

extern const Writer kVllmWriter, kSglangWriter, kTrtllmWriter;

const Writer* writer_of(const Engine& engine) {
  for (const Writer* writer : {&kVllmWriter, &kSglangWriter, &kTrtllmWriter}) {
    if (writer->name == engine.kernel_libraries) return writer;
  }
  return nullptr;
}

}  // namespace racktwin::launch
