/* System calls without libc, whose functions may be hooked or interposed and which sets errno.
 * Each returns the kernel's result: a negative error code on failure. */
#pragma once

#include <linux/futex.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define UNUSED __attribute__((unused))

enum { PAGE = 4096 };

/* Always inlined: a child of vfork would write over the return address of its parent. */
static inline __attribute__((always_inline)) long sys6(long number, long a, long b, long c, long d, long e,
                                                       long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SYS_PAD(n, a, b, c, d, e, f, ...)                                                                    \
    sys6(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(name, ...) SYS_PAD(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* NULL on failure. */
static inline void *sys_map(uintptr_t hint, uint64_t size, int protection, int flags, long fd)
{
    long address = sys(mmap, hint, size, protection, flags, fd, 0);
    return address < 0 ? NULL : (void *)address;
}

static inline void sys_futex_wait(_Atomic uint32_t *word, uint32_t value, long milliseconds)
{
    struct timespec timeout = {.tv_nsec = milliseconds * 1000000};
    sys(futex, word, FUTEX_WAIT, value, &timeout);
}

static inline void sys_futex_wake(_Atomic uint32_t *word)
{
    sys(futex, word, FUTEX_WAKE, INT32_MAX);
}

/* Returns the mask to restore. */
static inline uint64_t sys_mask_signals(uint64_t mask)
{
    uint64_t old = 0;
    sys(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
    return old;
}
