/* A library whose functions are reached in every way. Built twice, with PREFIX naming each copy's. */
#include "program.h"

#define JOIN(a, b) a##b
#define NAMED(prefix, name) JOIN(prefix, name)

KEEP static int NAMED(PREFIX, _local)(int x)
{
    return x * 3;
}

KEEP int NAMED(PREFIX, _exported)(int x)
{
    return NAMED(PREFIX, _local)(x) + 1;
}

__attribute__((constructor)) static void construct(void)
{
    NAMED(PREFIX, _local)(0);
}
