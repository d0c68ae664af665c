// What comes to the server: requests' bodies, and the bytes of a connection. No socket is opened.
#include "harness.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/entry/catalog.hpp"
#include "server/forms.hpp"
#include "server/image_header.hpp"
#include "server/parse_cost.hpp"
#include "server/request_reader.hpp"
#include "server/requests.hpp"

namespace racktwin::fuzz {
namespace {

using namespace server;

auto completion(Endpoint endpoint) {
  return [endpoint](const std::string& body) {
    require(bytes_to_parse(body) >= body.size(), "room is asked for the whole body");
    const CompletionRequest request = read_completion(body, endpoint);
    const auto choices = std::ssize(request.prompts) * request.choices_per_prompt;
    require(choices >= 1 && choices <= kMostChoices, "a request has a bounded number of choices");
  };
}

void job(std::string_view body) {
  command_of(read_job(body));
}

// In base64, as it stands in a URL.
void image(const std::string& text) {
  const std::optional<Pixels> size = size_in_url("data:image/png;base64," + text);
  require(!size || size->height >= 0, "no image has a negative height");
}

// In pieces, as a network delivers it.
void wire(const std::string& bytes) {
  const std::size_t piece = 1 + bytes.size() % 64;
  auto reader = std::make_unique<RequestReader>();
  std::string input;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    input += bytes.substr(at, piece);
    if (reader->read(input, [](const HttpRequest&, bool) {})) reader = std::make_unique<RequestReader>();
  }
}

// Whatever was sent, the refusal must become a response.
template <typename Reader>
auto answered(Reader reader) {
  return [reader](const std::string& text) {
    try {
      reader(text);
    } catch (const Refusal& refusal) {
      require(error_response(refusal).status >= 400, "a refusal has an error's status");
    } catch (const InputError& error) {
      error_response(Refusal(400, error.what()));
    }
  };
}

}  // namespace

Parsers parsers() {
  return {{"chat", answered(completion(Endpoint::chat))},
          {"completion", answered(completion(Endpoint::text))},
          {"fault", answered(read_fault)},
          {"power-cap", answered(read_power_cap)},
          {"load", answered(read_load)},
          {"plan", answered([](std::string_view body) {
             return read_question(body, Question(find_command(answering_commands(), "plan")).schema());
           })},
          {"clock", answered(read_speedup)},
          {"job", answered(job)},
          {"image", image},
          {"login", answered(read_password)},
          {"wire", answered(wire)}};
}

}  // namespace racktwin::fuzz
