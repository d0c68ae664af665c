#pragma once

#include <string_view>

namespace racktwin::server {

// dcgm-exporter's `err_msg`, for the errors in NVIDIA's XID catalog that a data centre's GPUs commonly
// report.
std::string_view xid_name(int code);

}  // namespace racktwin::server
