#pragma once

#include <functional>
#include <map>

#include "racktwin/live/sensors.hpp"
#include "racktwin/views/json.hpp"
#include "server/guard.hpp"

namespace racktwin::server {

// Assumed: the model has only the drop across a rack, and a real loop stands on some static pressure.
inline constexpr Pressure kReturnPressure{100e3};

// DMTF Redfish 2025.4, read only, under /redfish.
class Redfish {
 public:
  Redfish(const System& system, const Sensors& sensors, const Guard& guard);
  Redfish(const Redfish&) = delete;

  // The standard leaves the service's root, its two OData documents and logging in open to all.
  static bool is_public(const HttpRequest& request);
  HttpResponse answer(const HttpRequest& request) const;

 private:
  struct Resource {
    std::string type;
    std::string name;
    std::function<Json()> properties;
  };

  void add(const std::string& path, std::string_view type, std::string name,
           std::function<Json()> properties);
  // Its members are the resources directly below it.
  void add_collection(const std::string& path, std::string_view of, std::string name);
  void add_root();
  void add_cdu(int index);
  void add_connector(const std::string& cdu_path, int index, bool is_rack_side);
  void add_leak_detection(const std::string& cdu_path, int index);
  void add_shelf(int index);
  void add_rack(int index);
  HttpResponse read(const std::string& path) const;
  HttpResponse metadata() const;
  HttpResponse service_document() const;
  HttpResponse log_in(const HttpRequest& request) const;

  const System& system_;
  const RackDesign& design_;
  const Readings& readings_;
  const Guard& guard_;
  std::map<std::string, Resource> resources_;
};

}  // namespace racktwin::server
