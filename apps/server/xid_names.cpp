#include "server/xid_names.hpp"

#include <map>

namespace racktwin::server {

std::string_view xid_name(int code) {
  static const std::map<int, std::string_view> names = {
      {0, "No Error"},
      {13, "Graphics Engine Exception"},
      {31, "GPU memory page fault"},
      {32, "Invalid or corrupted push buffer stream"},
      {38, "Driver firmware error"},
      {43, "GPU stopped processing"},
      {48, "Double Bit ECC Error"},
      {61, "Internal micro-controller breakpoint/warning"},
      {62, "Internal micro-controller halt"},
      {63, "ECC page retirement or row remapping recording event"},
      {64, "ECC page retirement or row remapper recording failure"},
      {74, "NVLINK Error"},
      {79, "GPU has fallen off the bus"},
      {92, "High single-bit ECC error rate"},
      {94, "Contained ECC error"},
      {95, "Uncontained ECC error"},
      {109, "Context Switch Timeout Error"},
      {119, "GSP RPC Timeout"},
      {120, "GSP Error"},
      {121, "C2C Link Error"},
      {137, "NVLink Privilege Error"},
      {140, "Unrecovered ECC Error"},
      {143, "GPU Initialization Failure"},
      {144, "NVLINK: Saw Error"},
      {145, "NVLINK: RLW Error"},
      {146, "NVLINK: TLW Error"},
      {147, "NVLINK: TREX Error"},
      {148, "NVLINK: NVLPW_CTRL Error"},
      {149, "NVLINK: NETIR Error"},
      {150, "NVLINK: MSE Error"},
      {154, "GPU Recovery Action Changed"},
      {171, "Uncorrectable DRAM Error"},
      {172, "Uncorrectable SRAM Error"},
  };
  const auto found = names.find(code);
  return found == names.end() ? "Unknown Error" : found->second;
}

}  // namespace racktwin::server
