#pragma once

#include <cstddef>
#include <functional>
#include <optional>

namespace racktwin {

// Calls `task` for each index below `count`, on all threads, and rethrows what a task throws.
// Results must not depend on the order: give each task a slot of its own.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);

// For the whole process, as long as `work` runs. The default is one thread for each core.
void with_threads(std::optional<int> threads, const std::function<void()>& work);

}  // namespace racktwin
