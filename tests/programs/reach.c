/* Calls functions of any signature, wherever they live. Its argument is a library to load. */
#include <dlfcn.h>
#include <stdarg.h>

#include "program.h"

typedef struct {
    long a[6];
    double d;
} Big;

int linked_exported(int x);

KEEP static double many_arguments(long a, long b, long c, long d, long e, long f, long g, double x, Big big,
                                  long h)
{
    return (double)(a + b + c + d + e + f + g * h + big.a[5]) + x * big.d;
}

KEEP static Big returns_struct(long n)
{
    return (Big){{n, 1, 2, 3, 4, n * n}, 0.25};
}

KEEP static long double variadic(int count, ...)
{
    va_list values;
    va_start(values, count);
    long double sum = 0;
    while (count--)
        sum += va_arg(values, double);
    va_end(values);
    return sum;
}

KEEP static long fibonacci(long n)
{
    long sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    BARRIER();
    return sum;
}

int main(int argc, char **argv)
{
    printf("%f\n", many_arguments(1, 2, 3, 4, 5, 6, 7, 2, returns_struct(9), 8));
    printf("%Lf\n", variadic(10, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 0.5));
    printf("%ld\n", fibonacci(15));
    int (*volatile by_pointer)(int) = linked_exported;
    int (*by_lookup)(int) = dlsym(RTLD_DEFAULT, "linked_exported");
    printf("%d\n", linked_exported(1) + by_pointer(2) + by_lookup(3));
    for (int i = 0; argc > 1 && i < 2; i++) {
        void *plugin = dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL);
        CHECK(plugin);
        int (*function)(int) = dlsym(plugin, "plugin_exported");
        printf("%d\n", function(4));
        dlclose(plugin);
    }
    return 0;
}
