#pragma once

#include "racktwin/api/launch_export.hpp"
#include "racktwin/api/launch_import.hpp"

namespace racktwin {

// A command's JSON, with `launch` and `export` where there is either.
std::string with_launch(std::string document, const std::optional<ImportResult>& imported,
                        const std::optional<ExportResult>& exported);

}  // namespace racktwin
