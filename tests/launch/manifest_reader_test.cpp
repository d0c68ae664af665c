#include "racktwin/io/files.hpp"
#include "racktwin/launch/reader.hpp"
#include "support/support.hpp"

namespace racktwin::launch {
namespace manifest_test {
namespace {

constexpr std::string_view kCurrent = R"yaml(apiVersion: nvidia.com/v1beta1
kind: DynamoGraphDeployment
spec:
  components:
  - {name: front, type: frontend}
  - name: workers
    type: worker
    replicas: 3
    multinode: {nodeCount: 2}
    podTemplate:
      spec:
        nodeSelector: {nvidia.com/gpu.product: NVIDIA-GB300}
        containers:
        - {name: logs, command: [tail, -f, log]}
        - name: main
          env: [{name: TP, value: "8"}, {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]
          command: [python3, -m, dynamo.sglang]
          args: [--model-path, "a $$(TP) `b`", --tp, $(TP), --api-key, $(KEY)]
          resources: {limits: {nvidia.com/gpu: 4}}
)yaml";

std::string changed(std::string_view from, std::string_view to) {
  std::string text(kCurrent);
  return text.replace(text.find(from), from.size(), to);
}

TEST(ManifestReader, ReadsTheCurrentShape) {
  const Launch launch = read_launch(kCurrent);
  EXPECT_EQ(to_string(launch.deployment), "3xtp8");
  EXPECT_EQ(launch.common.model.text, "a $(TP) `b`");
  EXPECT_EQ(launch.router, "round-robin");
  EXPECT_EQ(launch.gpu, "NVIDIA-GB300");
}

// Its two pools mount different files at one path.
TEST(ManifestReader, ReadsTheOlderShape) {
  const std::string seed = read_text_file(testing::source_path("fuzz/seeds/typed/launch-manifest"));
  const Launch launch = read_launch(seed.substr(seed.find('\n')));
  EXPECT_EQ(to_string(launch.deployment), "3xtp2 + dep8");
  EXPECT_EQ(launch.common.model.text, "org/m");
  EXPECT_EQ(launch.router, "cache-aware");
  EXPECT_EQ(launch.version, "dynamo-0.8.1");
}

TEST(ManifestReader, RefusesByCause) {
  for (const auto& [text, part] : std::vector<std::pair<std::string, const char*>>{
           {changed("nodeCount: 2", "nodeCount: 1"), "tp8 needs 8 GPUs, and is given 4"},
           {changed("--tp, $(TP)", "--tp, $(KEY)"), "only a running shell"},
           {changed("--api-key", "--config"), "cannot find"},
           {changed("dynamo.sglang", "mine"), "starts no worker"},
           {changed("type: frontend", "type: planner"), "changes the number of workers"},
           {changed("env:", "envFrom: [{configMapRef: {name: absent}}]\n          env:"),
            "absent (a ConfigMap"},
           {changed("replicas: 3", "replicas: many"), "replicas"},
           {changed("[python3, -m, dynamo.sglang]", "python3"), "command is not a list"},
           {changed("components:", "parts:"), "0 components"}})
    EXPECT_TRUE(testing::refuses([launch = text] { read_launch(launch); }, part)) << text;
}

}  // namespace
}  // namespace manifest_test
}  // namespace racktwin::launch
