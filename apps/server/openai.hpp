#pragma once

#include "server/completion.hpp"
#include "server/prompts.hpp"

namespace racktwin::server {

// Over all the choices of one call.
inline constexpr int kMostAnswerTokens = 2'000'000;

struct ServedModel {
  std::vector<std::string> names;  // answers carry the first
  std::optional<Tokenizer> tokenizer;
  // Where an answer ends by itself. If empty, only one without max_tokens does.
  std::optional<LengthRange> natural_length;
  std::uint64_t seed = 0;
  Pixels image_size = MediaChoice::kUsualSize;
};

// The routes under /v1.
class OpenAi {
 public:
  OpenAi(VirtualRack& rack, ServedModel model);

  const std::string& name() const { return model_.names.front(); }
  HttpResponse list_models() const;
  HttpResponse describe_model(const std::string& name) const;
  void complete(const CompletionRequest& request, Exchange& exchange);

 private:
  std::string model_json(const std::string& name) const;
  void require_known(const std::string& name) const;
  Choice choice_for(const CompletionRequest& request, const Arrival& prompt);

  VirtualRack& rack_;
  ServedModel model_;
  std::int64_t created_;
  Random lengths_, ids_;
};

}  // namespace racktwin::server
