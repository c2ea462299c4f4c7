/* Allows itself only the system calls that it needs, on pain of death; then starts a thread. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "program.h"

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

KEEP void step(void)
{
    ROOM();
}

static void *work(void *unused)
{
    for (int i = 0; i < 5000; i++)
        step();
    return unused;
}

int main(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        ALLOW(clone),
        ALLOW(clone3),
        ALLOW(mmap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(brk),
        ALLOW(futex),
        ALLOW(rseq),
        ALLOW(set_robust_list),
        ALLOW(rt_sigaction),
        ALLOW(rt_sigprocmask),
        ALLOW(getrandom),
        ALLOW(write),
        ALLOW(exit),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter))
        return 77;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_join(thread, NULL);
    return write(STDOUT_FILENO, "alive\n", 6) != 6;
}
