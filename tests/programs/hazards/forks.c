/* Forks while eight threads make hooked calls and look up symbols. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static _Atomic long steps, is_over;

KEEP void step(void)
{
    steps++;
}

KEEP void in_child(void)
{
    ROOM();
}

static void *work(void *unused)
{
    for (; !is_over; sched_yield()) {
        step();
        CHECK(dlsym(RTLD_DEFAULT, "puts"));
    }
    return unused;
}

int main(int argc, char **argv)
{
    int is_bare = SCENARIO("bare");
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0, status; i < 20; i++) {
        if ((is_bare ? syscall(SYS_fork) : fork()) == 0) {
            in_child();
            sleep_ms(is_bare ? 50 : 0);
            CHECK(is_bare || dlopen("libz.so.1", RTLD_NOW));
            for (int k = 1; k < 1000; k++)
                in_child();
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_over = 1;
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", steps);
}
