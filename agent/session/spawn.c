#include "session/spawn.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/stderr.h"
#include "base/sys.h"
#include "session/early.h"
#include "session/environment.h"

enum { START_DEADLINE_MS = 3000, SYS_CLOSE_RANGE = 436 };

/* In a build, mip's programs lie beside the library. */
static bool find_program(const char *folder, const char *installed, const char *name, char path[PATH_MAX])
{
    const char *const places[] = {"", installed};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        if (snprintf(path, PATH_MAX, "%s/%s%s", folder, places[i], name) < PATH_MAX &&
            sys(access, path, X_OK) == 0)
            return true;
    return false;
}

typedef struct {
    char collector[PATH_MAX], waiter[PATH_MAX];
    bool waits;
} Command;

static bool make_command(Command *command, bool can_wait)
{
    Dl_info library;
    char folder[PATH_MAX];
    if (!dladdr(make_command, &library) || !realpath(library.dli_fname, folder)) {
        stderr_give_up("cannot tell where libmip.so is, and so where its collector is");
        return false;
    }
    *strrchr(folder, '/') = '\0';
    if (!find_program(folder, MIP_LIBRARY_TO_BIN "/", "mip", command->collector)) {
        stderr_give_up("the collector is missing: no program `mip` in %s or %s/" MIP_LIBRARY_TO_BIN, folder,
                       folder);
        return false;
    }
    command->waits =
        can_wait && find_program(folder, MIP_LIBRARY_TO_LIBEXEC "/", "mip-wait", command->waiter);
    return true;
}

static void close_from(unsigned first)
{
    if (sys6(SYS_CLOSE_RANGE, first, UINT_MAX, 0, 0, 0, 0) == 0)
        return;
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    for (rlim_t fd = first; fd < limit.rlim_cur && fd < 1 << 20; fd++)
        sys(close, fd);
}

/* In these two, the child borrows the keeper's copy of the memory, never the program's own: before
 * Linux 5.16, a seccomp filter that kills a process kills all that share its memory. Each returns its pid, or
 * a negative number. */

static long start_collector(const Command *command, char **environment)
{
    const char *arguments[] = {command->collector, "collect", NULL};
    long child = sys(clone, CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        sys(execve, arguments[0], arguments, environment);
        sys(exit_group, 127);
    }
    return child;
}

/* The program goes on as soon as it has the folder. */
static long start_waiter(const Command *command, char **environment)
{
    static EarlyFolder folder;
    static volatile bool is_made;
    const char *arguments[] = {command->waiter, command->collector, folder, NULL};
    const char *without_waiting[] = EARLY_TAKE_OVER(command->collector, folder);
    long child = sys(clone, CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        if ((is_made = early_make_recording(folder))) {
            struct iovec line[] = {{folder, sizeof folder - 1}, {"\n", 1}};
            sys(writev, STDOUT_FILENO, line, 2);
            sys(execve, arguments[0], arguments, environment);
            sys(execve, without_waiting[0], without_waiting, environment);
            early_remove_recording(folder);
        }
        sys(exit_group, 127);
    }
    if (child > 0 && !is_made)
        sys(wait4, child, NULL, 0, NULL);
    return is_made ? child : -1;
}

/* The collector's parent. Usually it leaves at once, and init adopts the collector. But if the program
 * is the one who adopts orphans, it stays: with no exit signal and no exec, wait() does not show it. */
static _Noreturn void run_keeper(const Command *command, long pipe, bool stay)
{
    sys(setsid, 0);
    sys(prctl, PR_SET_NAME, "mip-keeper");
    long output = sys(fcntl, pipe, F_DUPFD, 3);
    sys(dup2, output, STDOUT_FILENO);
    sys(dup2, output, STDERR_FILENO);
    sys(close, STDIN_FILENO);
    close_from(3);
    char **environment = environment_without_preload();
    long collector = command->waits ? start_waiter(command, environment) : -1;
    collector = collector < 0 ? start_collector(command, environment) : collector;
    static const char refusal[] =
        "mip: cannot start the collector; raise the limit on tasks (TasksMax, ulimit -u)\n";
    if (collector < 0)
        sys(write, STDOUT_FILENO, refusal, sizeof refusal - 1);
    close_from(0);
    sys(chdir, "/");
    if (stay && collector > 0)
        sys(wait4, collector, NULL, 0, NULL);
    for (;;)
        sys(exit_group, 0);
}

/* The collector's first line is its folder, or else its complaint. */
static void read_line(long pipe, char *line, size_t size)
{
    size_t length = 0;
    struct pollfd readable = {.fd = (int)pipe, .events = POLLIN};
    while (!memchr(line, '\n', length) && sys(poll, &readable, 1, START_DEADLINE_MS) == 1) {
        long count = sys(read, pipe, line + length, size - 1 - length);
        if (count <= 0)
            break;
        length += (size_t)count;
    }
    line[length] = '\0';
    line[strcspn(line, "\n")] = '\0';
}

static long leaving_keeper;

void spawn_finish(void)
{
    while (leaving_keeper && sys(wait4, leaving_keeper, NULL, __WCLONE, NULL) == -EINTR)
        continue;
    leaving_keeper = 0;
}

bool spawn_collector(char *folder, size_t size, bool can_wait)
{
    Command command;
    *folder = '\0';
    if (!make_command(&command, can_wait))
        return false;
    int pipe[2] = {-1, -1}, subreaper = 0;
    sys(prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
    bool adopts_orphans = subreaper || sys(getpid, 0) == 1;

    uint64_t mask = sys_mask_signals(~0ULL);
    long piped = sys(pipe2, pipe, O_CLOEXEC);
    long keeper = piped < 0 ? piped : sys(clone, 0, 0, 0, 0, 0);
    if (keeper == 0)
        run_keeper(&command, pipe[1], adopts_orphans);
    sys(close, pipe[1]);
    leaving_keeper = keeper > 0 && !adopts_orphans ? keeper : 0;
    if (keeper > 0)
        read_line(pipe[0], folder, size);
    sys(close, pipe[0]);
    sys_mask_signals(mask);

    if (keeper > 0 && folder[0] == '/' && sys(access, folder, X_OK) == 0)
        return true;
    if (keeper < 0)
        stderr_give_up("cannot start the collector: %s", strerror((int)-keeper));
    else if (strncmp(folder, "mip: ", 5) == 0)
        stderr_give_up("%s", folder + 5);
    else
        stderr_give_up("the collector %s did not start%s%s", command.collector, *folder ? ": " : "", folder);
    return false;
}
