// For python_overhead.py: at each line of input, asks COMMAND [NAME VALUE]... and prints the seconds it took.
#include <chrono>
#include <iostream>
#include <racktwin/racktwin.hpp>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  std::vector<racktwin::Option> options;
  for (int at = 2; at + 1 < argc; at += 2) options.push_back({argv[at], argv[at + 1]});
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    if (racktwin::ask(argv[1], options).status != racktwin::Status::answered) return 1;
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << '\n'
              << std::flush;
  }
}
