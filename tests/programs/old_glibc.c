/* Calls step() 300 times, and 50 times in a child; then says which glibc it ran on. */
#include <gnu/libc-version.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

KEEP void step(void)
{
    spin_ms(0.01);
}

static void *steps(void *count)
{
    for (int i = 0; i < *(int *)count; i++)
        step();
    return NULL;
}

int main(void)
{
    int count = 100;
    steps(&count);
    for (int i = 0; i < 2; i++) {
#ifdef THREADS
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, steps, &count) == 0 && pthread_join(thread, NULL) == 0);
#else
        steps(&count);
#endif
    }
    if (fork() == 0) {
        steps(&(int){50});
        return 0;
    }
    wait(NULL);
    puts(gnu_get_libc_version());
    return 0;
}
