/* The libraries of loader.c; a macro picks which. */
#include <dlfcn.h>

#include "program.h"

#if defined(FORWARDER)
KEEP void *find_next(void *handle, const char *name)
{
    return dlsym(handle, name);
}

KEEP void *find_by_jumps(void *handle, const char *name)
{
    ROOM();
    return find_next(handle, name);
}

int value(int x)
{
    int (*next)(int) = dlsym(RTLD_NEXT, "value");
    CHECK(next == find_by_jumps(RTLD_NEXT, "value"));
    return next(next(x));
}
#elif defined(OPENER)
KEEP void *open_library(const char *name)
{
    return dlopen(name, RTLD_NOW);
}

KEEP void *open_by_jumps(const char *name)
{
    ROOM();
    return open_library(name);
}

int value(int x)
{
    void *sibling = x % 2 ? open_library("libsibling.so") : open_by_jumps("libsibling.so");
    CHECK(sibling);
    int result = ((int (*)(int))dlsym(sibling, "value"))(x);
    dlclose(sibling);
    return result;
}
#elif defined(CALLER)
void call_back(void (*function)(void))
{
    function();
    BARRIER();
}
#elif defined(VERSIONED)
int value_1(int x)
{
    ROOM();
    return x + 100;
}

int value_2(int x)
{
    ROOM();
    return x + 200;
}
__asm__(".symver value_1, value@V1\n.symver value_2, value@@V2");
#elif defined(IFUNC)
static KEEP int doubled(int x)
{
    ROOM();
    return 2 * x;
}

static KEEP int tripled(int x)
{
    ROOM();
    return 3 * x;
}

static __attribute__((used)) void *pick(void)
{
    static volatile int triples = 1;
    return triples ? tripled : doubled;
}

int value(int x) __attribute__((ifunc("pick")));
#else
#ifdef TLS_BYTES
__thread char ballast[TLS_BYTES] __attribute__((tls_model("initial-exec")));

char *use_ballast(void)
{
    return ballast;
}
#endif

int value(int x)
{
    ROOM();
    return x + 1;
}
#endif
