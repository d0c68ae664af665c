#include "server/openai.hpp"

#include <algorithm>
#include <ctime>

#include "racktwin/core/text.hpp"
#include "racktwin/io/json.hpp"
#include "server/parse_cost.hpp"

namespace racktwin::server {
namespace {

// OpenAI's default for /v1/completions.
constexpr int kUsualTextTokens = 16;
const LengthRange kUsualAnswer{256, 256};

}  // namespace

OpenAi::OpenAi(VirtualRack& rack, ServedModel model)
    : rack_(rack),
      model_(std::move(model)),
      created_(std::time(nullptr)),
      lengths_(model_.seed, "answers"),
      ids_(created_, "ids") {}

std::string OpenAi::model_json(const std::string& name) const {
  return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"racktwin","max_model_len":{}}})",
                     json_string(name), created_, rack_.service().model.max_context);
}

HttpResponse OpenAi::list_models() const {
  std::vector<std::string> models;
  models.reserve(model_.names.size());
  for (const std::string& each : model_.names) models.push_back(model_json(each));
  return {.body = fmt::format("{{\"object\":\"list\",\"data\":[{}]}}\n", join(models, ","))};
}

HttpResponse OpenAi::describe_model(const std::string& name) const {
  require_known(name);
  return {.body = model_json(name) + '\n'};
}

void OpenAi::require_known(const std::string& name) const {
  if (std::ranges::find(model_.names, name) != model_.names.end()) return;
  throw Refusal(404,
                fmt::format("the model {} does not exist here; ask for {}", quote(name), quote(this->name())),
                "model_not_found", "model");
}

Choice OpenAi::choice_for(const CompletionRequest& request, const Arrival& prompt) {
  const int room = std::max(1, rack_.service().model.max_context - prompt.input);
  const int usual =
      request.endpoint == Endpoint::chat ? room : std::max(kUsualTextTokens, request.min_tokens);
  const int most = request.max_tokens.value_or(std::min(room, usual));
  Choice choice{prompt};
  choice.arrival.output = most;
  try {
    rack_.check({prompt.input, request.max_tokens.value_or(1)});
    if (!request.ignore_eos && (model_.natural_length || !request.max_tokens)) {
      const LengthRange natural = model_.natural_length.value_or(kUsualAnswer);
      choice.arrival.output = std::min(most, std::max(request.min_tokens, natural.draw(lengths_)));
      choice.stops_by_itself = choice.arrival.output < most;
    }
    rack_.check({prompt.input, choice.arrival.output});
  } catch (const InputError& error) {
    throw Refusal(400, error.what(), "context_length_exceeded",
                  request.endpoint == Endpoint::chat ? "messages" : "prompt");
  }
  return choice;
}

void OpenAi::complete(const CompletionRequest& request, Exchange& exchange) {
  if (request.model) require_known(*request.model);
  std::vector<Choice> choices;
  std::int64_t tokens = 0;
  std::size_t held = 0;
  for (const Prompt& prompt : request.prompts) {
    if (model_.tokenizer) exchange.require_room(held + bytes_to_tokenize(prompt.text));
    Arrival arrival = arrival_of(prompt, model_.tokenizer);
    add_images(arrival, prompt, rack_.service().model, model_.image_size);
    held += request.choices_per_prompt * FrontDesk::held_for(arrival);
    exchange.require_room(held);
    for (int choice = 0; choice < request.choices_per_prompt; ++choice)
      tokens += choices.emplace_back(choice_for(request, arrival)).arrival.output;
  }
  if (tokens > kMostAnswerTokens) {
    throw Refusal(400,
                  fmt::format("one call may ask for {} tokens in all; lower max_tokens or n",
                              show_count(kMostAnswerTokens)),
                  "", "max_tokens");
  }
  if (!rack_.is_serving())
    throw Refusal(503, "no worker is running; /racktwin/v1/faults lists what has failed", "no_worker");
  if (rack_.desk().under_way() + std::ssize(choices) > kMostLiveRequests)
    throw Refusal(503,
                  fmt::format("{} requests are under way; try again", show_count(rack_.desk().under_way())),
                  "overloaded");
  exchange.hold(
      std::make_unique<Completion>(rack_, exchange, request, std::move(choices), name(), ids_.bits()));
}

}  // namespace racktwin::server
