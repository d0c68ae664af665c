// Lets the oracle tests call the library: raw arrays come on standard input and leave on standard output.
#include <fmt/format.h>

#include <cstring>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/emulator/checkpoint.hpp"
#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/model/config_tower.hpp"
#include "racktwin/model/tower.hpp"
#include "racktwin/numerics/delayed_scaling.hpp"
#include "racktwin/numerics/quantize.hpp"
#include "racktwin/numerics/vector_targets.hpp"

namespace racktwin {
namespace {

using Arguments = std::vector<std::string>;

template <typename Value>
std::vector<Value> values_in(const std::string& bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return values;
}

template <typename Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

template <typename Enum>
Enum named(const std::string& name, const Arguments& names) {
  return static_cast<Enum>(find_name("choice", name, names));
}

Element element_named(const std::string& name) {
  return named<Element>(name, {"fp32", "fp16", "bf16", "e4m3", "e5m2", "e2m1", "e8m0", "int4"});
}

// ELEMENT
std::string encode_elements(const Arguments& arguments, const std::string& input) {
  const Element element = element_named(arguments.at(0));
  const auto values = values_in<float>(input);
  std::vector<std::uint8_t> codes(packed_bytes(element, values.size()));
  encode(element, values, codes.data());
  return bytes_of(codes);
}

// ELEMENT
std::string decode_elements(const Arguments& arguments, const std::string& input) {
  const Element element = element_named(arguments.at(0));
  std::vector<float> values(input.size() * 8 / traits(element).bits);
  decode(element, values_in<std::uint8_t>(input).data(), values);
  return bytes_of(values);
}

// FORMAT COLUMNS [OPTION...]. Gives the values after the round trip, the elements, then the scales.
std::string quantize_matrix(const Arguments& arguments, const std::string& input) {
  Quantization how{parse_format(arguments.at(0))};
  for (const std::string& option : std::span(arguments).subspan(2)) {
    if (option == "activations") {
      how.operand = Operand::activations;
    } else if (option == "torchao") {
      how.nvfp4_variant = Nvfp4Variant::torchao;
    } else if (option == "e5m2") {
      how.e5m2 = true;
    } else if (option == "power_of_two") {
      how.power_of_two_scales = true;
    } else {
      how.mx_rule = named<MxRule>(option, {"floor", "even", "round_up", "ceil"});
    }
  }
  auto values = values_in<float>(input);
  const std::size_t columns = std::stoul(arguments.at(1));
  const Matrix matrix{values.data(), values.size() / columns, columns};
  const Quantized packed = quantize(matrix, how);
  round_trip(matrix, how);
  return bytes_of(values) + bytes_of(packed.elements) + bytes_of(packed.scales);
}

// ELEMENT COLUMNS HISTORY MARGIN. Each row is a step.
std::string scale_with_delay(const Arguments& arguments, const std::string& input) {
  DelayedScaling scaling(element_named(arguments.at(0)), std::stoul(arguments.at(2)),
                         std::stoi(arguments.at(3)));
  auto values = values_in<float>(input);
  const std::size_t columns = std::stoul(arguments.at(1));
  for (std::size_t at = 0; at < values.size(); at += columns) {
    const Matrix step{&values[at], 1, columns};
    const float amax = largest_magnitude(step);
    scaling.round_trip(step);
    scaling.record(amax);
  }
  return bytes_of(values);
}

// PATH TENSOR FIRST_ROW. Gives a line of format, shape and input amax, then the rows.
std::string read_tensor(const Arguments& arguments, const std::string& /*input*/) {
  const Checkpoint checkpoint(arguments.at(0));
  const TensorInfo info = checkpoint.info(arguments.at(1));
  const std::size_t first = std::stoul(arguments.at(2));
  std::vector<float> values((info.rows - first) * info.columns);
  checkpoint.read_rows(arguments[1], first, {values.data(), info.rows - first, info.columns});
  return fmt::format("[\"{}\", {}, {}]\n", name_of(info.format), shape_text(info.shape),
                     info.input_amax.value_or(0)) +
         bytes_of(values);
}

// PATH. Takes texts parted by 0xFF, and gives each one's ids on a line.
std::string tokenize(const Arguments& arguments, const std::string& input) {
  const Tokenizer tokenizer(arguments.at(0));
  std::string lines;
  for (const std::string_view text : split(input, '\xFF')) {
    lines += fmt::format("{}\n", fmt::join(tokenizer.encode(text), " "));
  }
  return lines;
}

// PATH [keep_special]
std::string detokenize(const Arguments& arguments, const std::string& input) {
  return Tokenizer(arguments.at(0)).decode(values_in<int>(input), arguments.size() > 1);
}

Json size_or_refusal(const ImageProcessor& processor, const Json& asked) {
  try {
    const VisualSize size =
        asked.size() == 2 ? image_size(processor, asked[0], asked[1])
                          : clip_size(processor, asked[0], asked[1], Seconds(asked[2]), PerSecond(asked[3]));
    return {size.tokens, size.patches, size.pieces};
  } catch (const InputError& error) {
    return error.what();
  }
}

// FOLDER TEXT_WIDTH. Takes a JSON list of [width, height] and [width, height, seconds, frames a second].
std::string count_images(const Arguments& arguments, const std::string& input) {
  Model model{.hidden = std::stoi(arguments.at(1))};
  read_tower(read_json_file(arguments[0] + "/config.json"), arguments[0], model);
  Json found = {{"assumptions", model.assumptions}, {"parameters", nullptr}, {"sizes", Json::array()}};
  if (!model.vision) return found.dump();
  found["parameters"] = parameters(*model.vision);
  for (const Json& asked : parse_json(input, "input"))
    found["sizes"].push_back(size_or_refusal(model.vision->processor, asked));
  return found.dump();
}

std::string answer(const std::string& command, const Arguments& arguments, const std::string& input) {
  if (command == "images") return count_images(arguments, input);
  if (command == "tokenize") return tokenize(arguments, input);
  if (command == "detokenize") return detokenize(arguments, input);
  const std::map<std::string, decltype(&read_tensor)> vectorised = {{"encode", encode_elements},
                                                                    {"decode", decode_elements},
                                                                    {"quantize", quantize_matrix},
                                                                    {"delayed", scale_with_delay},
                                                                    {"tensor", read_tensor}};
  const auto run = vectorised.at(command);
  std::string output = run(arguments, input);
  for_each_vector_target([&](std::string_view target) {
    if (run(arguments, input) != output) throw std::logic_error(fmt::format("{} gives other bytes", target));
  });
  return output;
}

}  // namespace
}  // namespace racktwin

int main(int count, char** words) {
  try {
    if (count < 2) throw racktwin::InputError("scripts/test-oracles runs this program");
    std::ostringstream input;
    input << std::cin.rdbuf();
    std::cout << racktwin::answer(words[1], {words + 2, words + count}, input.str());
    return 0;
  } catch (const racktwin::InputError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
