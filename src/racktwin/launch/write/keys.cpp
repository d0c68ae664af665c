#include "racktwin/launch/write/keys.hpp"

namespace racktwin::launch {
namespace {

// An open path is sent on as it is written here, whatever a client put before its "..".
constexpr std::string_view kGateText = R"sh(
if [[ ! ${API_KEY:-} =~ ^[A-Za-z0-9._~+/=-]{1,1000}$ ]]; then
  echo "API_KEY must be up to 1,000 letters, digits and ._~+/=-" >&2
  exit 2
fi
# nginx reads no variables, so the key lies in a folder of our own while it runs.
folder=$(mktemp -d)
trap 'kill "$!" 2>/dev/null || true; rm -rf "$folder"' EXIT
inner=http://127.0.0.1:$2 open='' scratch='' user=''
((EUID > 0)) || user="user nobody $(id -gn nobody);"
for path in "${@:3}"; do open+="location = $path { proxy_pass $inner$path; } "; done
for kind in client_body proxy fastcgi scgi uwsgi; do scratch+="${kind}_temp_path $folder/$kind; "; done
cat >"$folder/nginx.conf" <<EOF
daemon off;
$user
pid $folder/pid;
worker_processes 4;
worker_rlimit_nofile $(ulimit -Hn);
events { worker_connections 32768; }
http {
  $scratch
  access_log off;
  client_max_body_size 0;
  proxy_http_version 1.1;
  proxy_buffering off;
  proxy_request_buffering off;
  proxy_read_timeout 1d;
  server {
    listen $1;
    location = /gate { return 204; }
    $open
    location / {
      if (\$http_authorization != "Bearer $API_KEY") { return 401; }
      proxy_pass $inner;
    }
  }
}
EOF
nginx -e stderr -c "$folder/nginx.conf" &
wait "$!"
)sh";

constexpr std::string_view kWithKeyText = R"py(import os
import runpy
import sys

module = sys.argv[2]
sys.argv[1:] = [*sys.argv[3:], "--api-key=" + os.environ["API_KEY"]]
runpy.run_module(module, run_name="__main__", alter_sys=True)
)py";

}  // namespace

File gate_script(std::string_view target) {
  return {"gate.sh",
          script_header("gate.sh ADDRESS PORT OPEN_PATH... takes requests at ADDRESS, and passes to PORT on "
                        "loopback\nthose that bring API_KEY, or ask for an open path. It needs nginx 1.20.",
                        target) +
              std::string(kGateText)};
}

File with_key_script(std::string_view target) {
  return {"with_key.py", comment("Runs `-m MODULE ...` with API_KEY as its --api-key, which other users "
                                 "could read on a command line.\n" +
                                 provenance(target)) +
                             std::string(kWithKeyText)};
}

}  // namespace racktwin::launch
