#include <iostream>
#include <racktwin/racktwin.hpp>

int main() {
  const racktwin::Answer answer = racktwin::ask("estimate", {{"model", "llama-3.1-70b"},
                                                             {"workers", "tp4"},
                                                             {"isl", "1024"},
                                                             {"osl", "1024"},
                                                             {"concurrency", "64"}});
  std::cout << answer.json;
  if (answer.status != racktwin::Status::answered) std::cerr << answer.error << '\n';
  return static_cast<int>(answer.status);
}
