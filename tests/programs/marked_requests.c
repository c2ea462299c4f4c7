/* Marks requests as a script says, a line for each call, and prints the time before and after each.
 * begin N ROUTE ID | end N STATUS | mark N MARK COUNT | step | done | sleep MS | spin MS | stage LABEL |
 * leave | reset. `flood COUNT` is so many requests, of which each fourth never ends. */
#include <mip.h>

#include "program.h"

static void flood(long count)
{
    for (long i = 0; i < count; i++) {
        char id[32];
        snprintf(id, sizeof id, "id-%ld", i % 1000);
        mip_request request = mip_request_begin("flood", id);
        mip_request_mark(request, MIP_QUEUED, 0);
        mip_request_mark(request, MIP_LEAVE, 0);
        if (i % 4 == 3)
            continue;
        mip_step_begin();
        mip_request_mark(request, MIP_IN_STEP, 5);
        mip_step_end();
        mip_request_mark(request, MIP_OUTPUT_TOKENS, 1);
        mip_request_end(request, 200);
        if (i % 20000 == 0)
            mip_snapshot(); /* waits for the collector, so that nothing is lost on a busy machine */
    }
}

int main(int argc, char **argv)
{
    static mip_request requests[4096];
    FILE *script = argc > 1 ? fopen(argv[1], "r") : stdin;
    for (char line[1024]; script && fgets(line, sizeof line, script);) {
        const char *verb = strtok(line, "\t\n"), *words[3];
        for (int i = 0; i < 3; i++)
            words[i] = strtok(NULL, "\t\n") ?: "";
        long first = strtol(words[0], NULL, 10), second = strtol(words[1], NULL, 10);
        double before = now_ms();
        if (strcmp(verb, "begin") == 0)
            requests[first] = mip_request_begin(words[1], words[2]);
        else if (strcmp(verb, "end") == 0)
            mip_request_end(requests[first], (int)second);
        else if (strcmp(verb, "mark") == 0)
            mip_request_mark(requests[first], (enum mip_mark)second, strtol(words[2], NULL, 10));
        else if (strcmp(verb, "step") == 0)
            mip_step_begin();
        else if (strcmp(verb, "done") == 0)
            mip_step_end();
        else if (strcmp(verb, "sleep") == 0)
            sleep_ms(first);
        else if (strcmp(verb, "spin") == 0)
            spin_ms(strtod(words[0], NULL));
        else if (strcmp(verb, "stage") == 0)
            mip_begin(words[0]);
        else if (strcmp(verb, "leave") == 0)
            mip_end();
        else if (strcmp(verb, "reset") == 0)
            mip_reset();
        else
            flood(first);
        printf("%f %f\n", before, now_ms());
        fflush(stdout);
    }
    return 0;
}
