// Exceptions that pass through hooked functions.
#include <initializer_list>
#include <stdexcept>

#include "program.h"

static int destroyed;
struct Guard {
    ~Guard()
    {
        destroyed++;
    }
};

extern "C" {
KEEP void thrower(int fail)
{
    if (fail)
        throw std::runtime_error("no");
}

KEEP void guarded(int fail)
{
    Guard guard;
    thrower(fail);
}

// At -O2 these are jumps, so that three hooked calls share one place on the stack.
KEEP void jumper(int fail)
{
    thrower(fail);
}

KEEP void outer_jumper(int fail)
{
    jumper(fail);
}

KEEP void rethrower(int fail)
{
    try {
        guarded(fail);
    } catch (...) {
        throw;
    }
}

KEEP int catcher(void (*function)(int), int fail)
{
    try {
        function(fail);
    } catch (const std::runtime_error &) {
        return 1;
    }
    return 0;
}
}

int main()
{
    int caught = 0;
    for (int i = 0; i < 100; i++)
        for (auto *function : {thrower, guarded, outer_jumper, rethrower})
            caught += catcher(function, i % 4 == 0);
    printf("%d caught, %d destroyed\n", caught, destroyed);
}
