#include "base/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/sys.h"

enum { STDERR = 2, FIRST_COPY = 200, WRITE_DEADLINE_MS = 100 };

static struct stat at_start;
static int descriptor = STDERR;

void stderr_remember(void)
{
    sys(fstat, STDERR, &at_start);
}

void stderr_keep(void)
{
    long copy = sys(fcntl, STDERR, F_DUPFD_CLOEXEC, FIRST_COPY);
    descriptor = copy < 0 ? STDERR : (int)copy;
}

void stderr_write(const char *text)
{
    struct stat now = {0};
    struct pollfd writable = {.fd = descriptor, .events = POLLOUT};
    if (!*text || sys(fstat, descriptor, &now) != 0 || now.st_dev != at_start.st_dev ||
        now.st_ino != at_start.st_ino || sys(poll, &writable, 1, WRITE_DEADLINE_MS) != 1)
        return;
    uint64_t mask = sys_mask_signals(~0ULL);
    long result = sys(write, descriptor, text, strlen(text));
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = 1ULL << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        sys(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
    sys_mask_signals(mask);
}

void stderr_give_up(const char *format, ...)
{
    const char *quiet = getenv("MIP_QUIET");
    if (quiet && strcmp(quiet, "1") == 0)
        return;
    char cause[1024], line[sizeof cause + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "mip: %s; the program runs unprofiled\n", cause);
    stderr_write(line);
}
