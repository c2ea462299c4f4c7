#include "store/clock.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

#include "mip_contract.h"

/* Two readings are good to some 30 ns, so this much between them gives the rate to 0.01%. */
enum { SHORTEST_BASELINE_NS = 300000, READINGS = 5 };

bool clock_tsc_is_trusted(void)
{
    ClockSources sources = " ";
    int file = open(CLOCK_SOURCES_FILE, O_RDONLY | O_CLOEXEC);
    bool is_trusted = read(file, sources + 1, sizeof sources - 2) > 0 && strstr(sources, TSC_SOURCE);
    close(file);
    return is_trusted;
}

uint64_t clock_vdso_offset(void)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
    return function ? (uintptr_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

uint64_t clock_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The tightest of a few tries, since any one may be preempted. */
static void read_both(uint64_t *ticks, uint64_t *ns)
{
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t before = __builtin_ia32_rdtsc(), now = clock_monotonic_ns(),
                 span = __builtin_ia32_rdtsc() - before;
        if (i == 0 || span < tightest) {
            tightest = span;
            *ticks = before + span / 2;
            *ns = now;
        }
    }
}

void clock_start(Clock *clock, bool is_tsc)
{
    *clock = (Clock){.is_tsc = is_tsc, .scale = is_tsc ? 0 : 1ULL << 32};
    if (is_tsc)
        read_both(&clock->first_ticks, &clock->first_ns);
}

void clock_advance(Clock *clock)
{
    uint64_t ticks, ns;
    if (!clock->is_tsc) {
        clock->ticks = clock->ns = clock_monotonic_ns();
        return;
    }
    do
        read_both(&ticks, &ns);
    while (ns - clock->first_ns < SHORTEST_BASELINE_NS);
    /* The TSC may stop or restart while the machine sleeps, and the rate must not learn from that. */
    uint64_t expected = clock_ns(clock, ticks);
    bool has_jumped =
        clock->scale && (uint64_t)ABS((int64_t)(expected - ns)) > 100000000 + (ns - clock->first_ns) / 1000;
    clock->ns = clock->scale && !has_jumped ? expected : MAX(ns, clock->ns);
    clock->ticks = ticks;
    if (has_jumped)
        read_both(&clock->first_ticks, &clock->first_ns);
    else
        clock->scale = (uint64_t)(((unsigned __int128)(ns - clock->first_ns) << 32) /
                                  MAX(ticks - clock->first_ticks, 1));
}
