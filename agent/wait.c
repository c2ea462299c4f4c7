/* mip-wait COLLECTOR FOLDER: stands in for the collector while a program may yet turn out to be a short
 * command.
 *
 * A collector takes several times as long to start as a health check takes to run. So a program that has no
 * setting and no module of interest gets this first. session/early.c has made the recording; its plans are
 * the standard input, whose lock keeps other runs from taking it for a dead one. This becomes the collector
 * when a process asks for something or the tree has lasted a while. If the tree ends before that, it removes
 * the recording. Nobody waits to see it start, so it must not fail to: it needs no loader and no libc. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "session/early.h"

static uint64_t read_deadline(void)
{
    Preface preface = {0};
    Welcome welcome = {0};
    sys(pread64, STDIN_FILENO, &preface, sizeof preface, 0);
    sys(pread64, STDIN_FILENO, &welcome, sizeof welcome, preface.early_welcome);
    return welcome.collector_due;
}

static void reserve_more(long recording, Header *header)
{
    if (sys(fallocate, recording, 0, POOL_OFFSET, STEP_IN_CHUNKS * CHUNK_SIZE) != 0)
        return;
    header->reserved = STEP_IN_CHUNKS;
    sys_futex_wake(&header->reserved);
}

/* Returns whether the collector is needed. A process that exits wakes the doorbell's futex without ringing
 * it. One that is between two programs holds no lock, so that is looked at no sooner than need be. */
static bool outwait(long presence, Header *header, uint64_t until)
{
    struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
    for (bool is_due = false; !header->doorbell;) {
        if ((header->has_seen_exit || (is_due && header->serials)) &&
            sys(flock, presence, LOCK_EX | LOCK_NB) == 0)
            return false;
        if (is_due)
            break;
        is_due =
            sys(futex, &header->doorbell, FUTEX_WAIT_BITSET, 0, &deadline, NULL, FUTEX_BITSET_MATCH_ANY) != 0;
    }
    return true;
}

static int run(long count, char **arguments)
{
    static const char usage[] = "mip-wait is for libmip.so to start\n";
    uint64_t until = count == 3 ? read_deadline() : 0;
    if (!until) {
        sys(write, STDERR_FILENO, usage, sizeof usage - 1);
        return 2;
    }
    const char *path = arguments[2], *command[] = EARLY_TAKE_OVER(arguments[1], path);
    long folder = sys(open, path, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    long recording = sys(openat, folder, RECORDING_FILE, O_RDWR | O_CLOEXEC);
    long presence = sys(openat, folder, PRESENCE_FILE, O_RDWR | O_CLOEXEC);
    Header *header = sys_map(0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, recording);
    if (header)
        reserve_more(recording, header);
    if (!header || outwait(presence, header, until))
        sys(execve, command[0], command, arguments + count + 1);
    early_remove_recording(path);
    return 0;
}

/* The kernel's stack has the count of the arguments, then those, then the environment. */
__attribute__((used)) static _Noreturn void begin(long *stack)
{
    for (int status = run(stack[0], (char **)(stack + 1));;)
        sys(exit_group, status);
}

__asm__(".pushsection .text\n"
        ".globl _start\n"
        "_start: mov %rsp, %rdi\n"
        "call begin\n"
        ".popsection");
