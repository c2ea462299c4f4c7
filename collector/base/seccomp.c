#include "base/seccomp.h"

#include <errno.h>
#include <glib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNKNOWN, SURVIVES, KILLS };
enum { SYSTEM_CALLS = 512 };

bool seccomp_is_on(void)
{
    return prctl(PR_GET_SECCOMP) > 0;
}

/* With no exit signal, so that the status is there even if SIGCHLD is ignored. */
static bool child_survives(long system_call)
{
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(system_call, 0, 0, 0, 0, 0, 0);
        syscall(SYS_exit_group, 0);
    }
    int status = -1;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, (int)__WCLONE)) == child && status == 0;
}

bool seccomp_kills_for(long system_call)
{
    static _Atomic char known[SYSTEM_CALLS];
    g_assert(system_call < SYSTEM_CALLS);
    if (known[system_call] == UNKNOWN)
        known[system_call] = !seccomp_is_on() || child_survives(system_call) ? SURVIVES : KILLS;
    return known[system_call] == KILLS;
}
