#pragma once

#include <string>
#include <vector>

#include "racktwin/api/serving_setup.hpp"
#include "racktwin/workload/trace/trace.hpp"

// Requests written back as the arguments that ask for them.
namespace racktwin {

using Arguments = std::vector<std::string>;

// Each leaves out what is at its default.
Arguments arguments_of(const Deployment& deployment);
Arguments arguments_of(const LoadChoice& load);
Arguments arguments_of(const TraceOptions& trace);
Arguments arguments_of(const ServingSetup& setup, const std::string& system);

// For a POSIX shell.
std::string shell_command(const Arguments& arguments);

}  // namespace racktwin
