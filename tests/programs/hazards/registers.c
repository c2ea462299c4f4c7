/* State that a caller may keep across a hooked call. */
#include <complex.h>
#include <errno.h>
#include <fenv.h>
#include <immintrin.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <wchar.h>

#include "program.h"

enum { CALLS = 2000 }; /* enough to fill several chunks, and so to take the slow path too */

#define VECTOR_SCENARIO(name, feature, Vector)                                                               \
    KEEP __attribute__((target(feature)))                                                                    \
    Vector name##_sum(Vector a, Vector b, Vector c, Vector d, Vector e, Vector f, Vector g, Vector h)        \
    {                                                                                                        \
        BARRIER();                                                                                           \
        return a + b + c + d + e + f + g + h;                                                                \
    }                                                                                                        \
    static __attribute__((target(feature))) void name(int i)                                                 \
    {                                                                                                        \
        Vector v = {0};                                                                                      \
        for (unsigned k = 0; k < sizeof v / sizeof(float); k++)                                              \
            v[k] = (float)(i + k);                                                                           \
        Vector sum = name##_sum(v, 2 * v, 3 * v, 4 * v, 5 * v, 6 * v, 7 * v, 8 * v);                         \
        for (unsigned k = 0; k < sizeof v / sizeof(float); k++)                                              \
            CHECK(sum[k] == 36.0F * (float)(i + k));                                                         \
    }
VECTOR_SCENARIO(avx, "avx", __m256)
VECTOR_SCENARIO(avx512, "avx512f", __m512)

KEEP long double x87_third(long double x)
{
    BARRIER();
    return x / 3;
}

KEEP long double complex x87_pair(long double x)
{
    BARRIER();
    return x + 2 * x * I;
}

KEEP void x87_nothing(void)
{
    ROOM();
}

static void x87(int i)
{
    feenableexcept(FE_INVALID);
    CHECK(x87_third(i) == (long double)i / 3);
    x87_nothing();
    CHECK(x87_pair(i) == i + 2.0L * i * I);
}

KEEP double varargs_sum(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    double sum = 0;
    while (count--)
        sum += va_arg(arguments, double);
    va_end(arguments);
    return sum;
}

/* Not snprintf, which newer glibcs call themselves as they start a thread. */
static void varargs(int i)
{
    wchar_t text[64];
    volatile double one = 1;
    swprintf(text, 64, L"%g %g %g %g %g %g %g %g %g", one, 2., 3., 4., 5., 6., 7., 8., 9.);
    CHECK(wcscmp(text, L"1 2 3 4 5 6 7 8 9") == 0);
    CHECK(varargs_sum(9, (double)i, 2., 3., 4., 5., 6., 7., 8., 9.) == i + 44);
}

typedef struct {
    long words[9];
} Large;

KEEP Large stack_shift(long a, long b, long c, long d, long e, long f, long g, Large large, long h)
{
    BARRIER();
    large.words[8] += a + b + c + d + e + f + g * h;
    return large;
}

static void stack(int i)
{
    Large large = stack_shift(1, 2, 3, 4, 5, 6, 7, (Large){{i, [8] = i}}, 8);
    CHECK(large.words[0] == i && large.words[8] == i + 21 + 56);
}

/* Loads every general and SSE register from `before`, calls a leaf, and stores them all in `after`. */
void scratch_across_leaf(const uint64_t *before, uint64_t *after);
__asm__(".pushsection .text\n"
        ".type scratch_leaf, @function\n"
        "scratch_leaf: .nops 5; ret\n"
        ".size scratch_leaf, . - scratch_leaf\n"
        ".type scratch_across_leaf, @function\n"
        "scratch_across_leaf:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rsi\n push %\\r\n .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movups 120 + 16 * \\n(%rdi), %xmm\\n\n .endr\n"
        ".set at, 0\n"
        ".irp r, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi\n"
        " mov at(%rdi), %\\r\n .set at, at + 8\n .endr\n"
        "call scratch_leaf\n"
        "xchg %rdi, (%rsp)\n"
        "popq 112(%rdi)\n"
        ".set at, 0\n"
        ".irp r, rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        " mov %\\r, at(%rdi)\n .set at, at + 8\n .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movups %xmm\\n, 120 + 16 * \\n(%rdi)\n .endr\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
        "ret\n"
        ".popsection");

static void scratch(int i)
{
    uint64_t before[15 + 2 * 16], after[15 + 2 * 16];
    for (unsigned k = 0; k < sizeof before / sizeof *before; k++)
        before[k] = (k + 1) * 0x9e3779b97f4a7c15ULL + i;
    scratch_across_leaf(before, after);
    CHECK(memcmp(before, after, sizeof before) == 0);
}

KEEP int errno_swap(int next)
{
    int seen = errno;
    errno = next;
    return seen;
}

static void keeps_errno(int i)
{
    errno = 1000 + i;
    CHECK(errno_swap(5000 + i) == 1000 + i);
    CHECK(errno == 5000 + i);
}

static void *repeat(void *scenario)
{
    for (int i = 0; i < CALLS; i++)
        ((void (*)(int))scenario)(i);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(errno == 0);
    void (*scenario)(int) = SCENARIO("avx")       ? avx
                            : SCENARIO("avx512")  ? avx512
                            : SCENARIO("x87")     ? x87
                            : SCENARIO("varargs") ? varargs
                            : SCENARIO("stack")   ? stack
                            : SCENARIO("scratch") ? scratch
                                                  : keeps_errno;
    pthread_t thread;
    pthread_create(&thread, NULL, repeat, scenario);
    pthread_join(thread, NULL);
    repeat(scenario);
    puts("intact");
}
