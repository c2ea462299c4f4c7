/* Launches kernels and waits for them, until its stdin closes. */
#include <poll.h>

#include "program.h"
#include "stand_in.h"

KEEP static void read_logits(void)
{
    CHECK(cuStreamSynchronize(NULL) == 0);
}

KEEP static void step(CUfunction kernel)
{
    void *microseconds[] = {&(double){5000}};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, microseconds, NULL) == 0);
    read_logits();
    BARRIER();
}

int main(void)
{
    CUcontext context;
    CHECK(!cuInit(0) && !cuCtxCreate_v2(&context, 0, 0));
    CUfunction kernel = stand_in_kernel("relu");
    for (int i = 1; poll(&(struct pollfd){.events = POLLIN}, 1, 0) == 0; i++) {
        step(kernel);
        if (i == 100)
            CHECK(puts("warm") >= 0 && fflush(stdout) == 0);
    }
    return 0;
}
