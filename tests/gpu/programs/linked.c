/* Calls the driver by name. It is a program, or a plugin for plugin_host.c. */
#include <dlfcn.h>

#include "program.h"
#include "stand_in.h"

int cuNoSuchFunction(void) __attribute__((weak));
int cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) __attribute__((weak));

static int (*volatile in_a_table)(CUstream) = cuStreamSynchronize;

KEEP static void step(CUfunction kernel)
{
    void *parameters[] = {&(double){10}};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL) == 0);
    CHECK(cuLaunchKernel_ptsz(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL) == 0);
    CHECK(strcmp(stand_in_last_entry(), "cuLaunchKernel_ptsz") == 0);
    typeof(cuLaunchKernel) *volatile by_address = cuLaunchKernel;
    CHECK(by_address(kernel, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL) == 1);
    CHECK(cuStreamSynchronize(NULL) == 0 && in_a_table(NULL) == 0);
    int (*by_default)(void) = dlsym(RTLD_DEFAULT, "cuCtxSynchronize"),
        (*by_next)(void) = dlsym(RTLD_NEXT, "cuCtxSynchronize");
    CHECK(by_default() == 0 && by_next() == 0);
}

int main(void)
{
    CUcontext context;
    CHECK(!cuInit(0) && !cuCtxCreate_v2(&context, 0, 0));
    CUfunction kernel = stand_in_kernel("relu");
    for (int i = 0; i < 5; i++)
        step(kernel);
    printf("%d %d\n", cuNoSuchFunction != NULL, cuMemFreeAsync != NULL);

    /* What was read-only must still be. */
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512], access[8]; maps && fgets(line, sizeof line, maps);)
        if (strstr(line, "/linked") && sscanf(line, "%*s %7s", access) == 1 && access[2] != 'x')
            puts(access);
    return !maps || fclose(maps);
}
