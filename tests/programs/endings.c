/* Makes ten calls of `work`, then ends inside `serve` in the way that its argument names. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "program.h"

KEEP void work(void)
{
    BARRIER();
}

static void steps(long count)
{
    for (long i = 0; i < count; i++)
        work();
}

/* Makes as many calls as each line of stdin says, and answers each; a line of 0 returns. */
static void obey(void)
{
    puts("ready");
    char line[32];
    for (long count; fflush(stdout), fgets(line, sizeof line, stdin) && (count = strtol(line, NULL, 10));) {
        steps(count);
        puts("done");
    }
}

KEEP void serve(int argc, char **argv)
{
    steps(10);
    if (SCENARIO("exit"))
        exit(3);
    if (SCENARIO("_exit"))
        _exit(3);
    if (SCENARIO("quick_exit"))
        quick_exit(3);
    if (SCENARIO("abort"))
        abort();
    if (SCENARIO("segfault"))
        *(volatile int *)(long)argc = 1;
    if (SCENARIO("exec"))
        execv(argv[0], (char *[]){argv[0], "return", NULL});
    if (SCENARIO("exec_unprofiled"))
        execve("/bin/true", (char *[]){"true", NULL}, (char *[]){NULL});
    if (SCENARIO("failed_exec_then_abort")) {
        execl("/no/such/program", "x", NULL);
        sleep_ms(5);
        work();
        abort();
    }
    if (SCENARIO("obey"))
        obey();
    BARRIER();
}

int main(int argc, char **argv)
{
    serve(argc, argv);
    return 0;
}
