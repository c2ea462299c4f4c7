/* Obtains the driver's functions at run time, and calls them. It prints which entry point each reached.
 *   lookups HOW NAME VERSION FLAGS SYMBOL ...     HOW: dlsym, or the resolver through itself */
#include <dlfcn.h>

#include "program.h"
#include "stand_in.h"

typedef int Function();

static void *driver;
static CUcontext context;
static CUfunction kernel;
static CUgraph graph;
static CUevent event;
static double microseconds = 20;
static void *parameters[] = {&microseconds};

static Function *exported(const char *symbol)
{
    return (Function *)dlsym(driver, symbol);
}

static Function *resolved(const char *name, int version, uint64_t flags)
{
    Function *resolver = NULL, *found = NULL;
    int status = -1;
    if (exported("cuGetProcAddress_v2"))
        CHECK(!exported("cuGetProcAddress_v2")("cuGetProcAddress", &resolver, 12000, 0L, &status) && !status);
    else
        CHECK(!exported("cuGetProcAddress")("cuGetProcAddress", &resolver, 11030, 0L));
    resolver(name, &found, version, flags, NULL);
    return found;
}

static void nothing(void *data)
{
    CHECK(data == &context);
}

KEEP static int step(Function *function, const char *name)
{
    CUlaunchConfig config = {{4, 2, 1}, {32, 1, 1}, .stream = NULL};
    if (strcmp(name, "cuLaunchKernelEx") == 0)
        return function(&config, kernel, parameters, NULL);
    if (strcmp(name, "cuLaunchHostFunc") == 0)
        return function(NULL, nothing, &context);
    if (strstr(name, "Kernel"))
        return function(kernel, 4, 2, 1, 32, 1, 1, 0, NULL, parameters, NULL);
    if (strcmp(name, "cuGraphLaunch") == 0)
        return function(graph, NULL);
    return function(strcmp(name, "cuEventSynchronize") == 0 ? event : NULL);
}

int main(int argc, char **argv)
{
    CHECK(!dlsym(RTLD_DEFAULT, "cuLaunchKernel") && dlerror());
    CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
    CHECK(!exported("cuInit")(0) && !exported("cuCtxCreate_v2")(&context, 0, 0));
    CHECK(!exported("cuModuleGetFunction")(&kernel, &context, "_Z4gemmPf"));
    CHECK(!exported("cuEventCreate")(&event, 0));
    graph = calloc(1, 1 << 16);
    const char *(*last_entry)(void) = dlsym(driver, "stand_in_last_entry");
    for (char **row = argv + 2; row + 4 <= argv + argc; row += 4) {
        Function *function = SCENARIO("dlsym")
                                 ? exported(row[3])
                                 : resolved(row[0], (int)strtol(row[1], NULL, 10), strtoul(row[2], NULL, 10));
        CHECK(!function || step(function, row[0]) == 0);
        CHECK(!function || function == exported(last_entry()) || strtol(row[1], NULL, 10) > 13000);
        puts(function ? last_entry() : "absent");
    }
    return 0;
}
