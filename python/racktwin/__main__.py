"""`python -m racktwin` is the command line."""

import os
import signal
import sys

from . import _native

# Python has taken these over, and the command expects their defaults.
for taken in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(taken, signal.SIG_DFL)
sys.exit(_native.run_command_line([os.fsencode(argument) for argument in sys.argv]))
