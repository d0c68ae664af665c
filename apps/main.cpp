#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "library/command_line.hpp"

int main(int argc, char** argv) {
#ifdef __GLIBC__
  // Each of a search's simulations would otherwise fault its memory in anew.
  constexpr int kKeptBytes = 16 << 20;
  mallopt(M_MMAP_THRESHOLD, kKeptBytes);
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
#endif
  return racktwin_main(argc, argv);
}
