/* The recording of a program that may yet turn out to be a short command. mip-wait watches over it. To make
 * it here spares the program the wait for any other program to start. */
#pragma once

#include <stdbool.h>

#include "mip_contract.h"

typedef char EarlyFolder[sizeof BEST_PLACE "/" STORE_PREFIX "XXXXXX"];

/* For the process that is about to become mip-wait, and never the program: a limit or a seccomp filter may
 * kill it here. It leaves the plans, locked, as its standard input. On failure, nothing is left. */
bool early_make_recording(EarlyFolder folder);

void early_remove_recording(const EarlyFolder folder);
