#include "library/command_line.hpp"

int main(int argc, char** argv) {
  return racktwin_main(argc, argv);
}
