#pragma once

// The whole of main(), for the installed commands, which hold no second copy of the library. Not public.
extern "C" [[gnu::visibility("default")]] int racktwin_main(int argc, char** argv);
