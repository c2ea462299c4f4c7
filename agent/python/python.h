/* Stages for Python functions and PyTorch modules. The C files here see calls and write events; the adapter,
 * in assets/, decides what to watch and what to call it. Apart from this function, all runs under the GIL. */
#pragma once

/* Call it as modules load. It does nothing unless the settings ask for Python and one of them is CPython. */
void python_find_interpreter(void);
