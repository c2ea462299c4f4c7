/* The recording of a program that may yet turn out to be a short command. mip-wait watches over it. To make
 * it here spares the program the wait for any other program to start. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "base/sys.h"
#include "mip_contract.h"

typedef char EarlyFolder[sizeof BEST_PLACE "/" STORE_PREFIX "XXXXXX"];

/* For the process that is about to become mip-wait, and never the program: a limit or a seccomp filter may
 * kill it here. It leaves the plans, locked, as its standard input. On failure, nothing is left. */
bool early_make_recording(EarlyFolder folder);

/* The command by which the collector takes it over. */
#define EARLY_TAKE_OVER(collector, folder)                                                                   \
    {                                                                                                        \
        collector, "collect", "--take-over", folder, NULL                                                    \
    }

static inline void early_remove_recording(const char *folder)
{
    static const char *const files[] = {PLANS_FILE, RECORDING_FILE, PRESENCE_FILE};
    sys(close, STDIN_FILENO); /* there may be no other descriptor to spare */
    long opened = sys(open, folder, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        sys(unlinkat, opened, files[i], 0);
    sys(rmdir, folder);
}
