/* A server that does as each line on stdin says, and answers with its pid. */
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

KEEP void step(double ms)
{
    spin_ms(ms);
}

KEEP void request(double ms)
{
    step(ms);
    BARRIER();
}

static void answer(void)
{
    printf("%d\n", getpid());
    fflush(stdout);
}

static void serve(void);

KEEP void session(void)
{
    answer();
    serve();
    BARRIER();
}

static void serve(void)
{
    char line[80];
    while (fgets(line, sizeof line, stdin) && strcmp(line, "leave\n") != 0) {
        char *rest = line;
        long count = strtol(line, &rest, 10);
        for (double ms = strtod(rest, NULL); count > 0; count--)
            request(ms);
        if (strcmp(line, "session\n") == 0)
            session();
        if (strcmp(line, "fork\n") == 0 && fork() == 0) {
            request(0);
            answer();
            serve();
            exit(0);
        }
        wait(NULL);
        answer();
    }
}

int main(void)
{
    answer();
    serve();
    return 0;
}
