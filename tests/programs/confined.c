/* `confined refuse|kill NUMBER,... COMMAND` runs a command under a seccomp filter on those system calls.
 * Containers refuse a call with EPERM; systemd kills the caller. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "program.h"

int main(int argc, char **argv)
{
    unsigned verdict = SCENARIO("kill") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    for (const char *number = strtok(argv[2], ","); number; number = strtok(NULL, ",")) {
        struct sock_filter filter[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)strtol(number, NULL, 10), 0, 1),
            BPF_STMT(BPF_RET | BPF_K, verdict),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
    }
    execvp(argv[3], argv + 3);
    return 127;
}
