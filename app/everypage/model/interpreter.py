"""Settings for a process that is ours alone. A host program's interpreter is left as it is."""

import atexit
import gc
import logging


def tune_interpreter() -> None:
    # By default the collector walks the libraries' objects again and again while they are imported.
    gc.set_threshold(20_000, 20, 20)
    atexit.register(gc.freeze)  # and once more at exit
    # Our log lines name no thread, process or source line, and finding them costs a system call.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
