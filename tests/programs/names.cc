// Functions whose symbols are not what people write. Each is called a different number of times.
#include <string>

#include "program.h"

static volatile int sink;

namespace app
{
struct Model {
    KEEP int forward(int x)
    {
        return sink = x;
    }
    KEEP std::string forward(const std::string &x, float) const
    {
        return x;
    }
    KEEP int operator()(int x)
    {
        return sink = x + 1;
    }
};

template <class T> struct Cache {
    template <class U> __attribute__((noinline)) static void store(T, U)
    {
        sink = sizeof(T) * 16 + sizeof(U);
    }
};
} // namespace app

namespace
{
KEEP void hidden()
{
    sink = 5;
}
} // namespace

extern "C" {
// Its unused parameter makes GCC clone it, and its unlikely branch goes to a .cold piece.
__attribute__((noinline)) static int cloned(int x, int)
{
    if (__builtin_expect(x < 0, 0))
        abort();
    return sink = x * 7;
}

KEEP void original()
{
    sink = 6;
}
void other_name() __attribute__((alias("original")));

__attribute__((used)) void also_inlined()
{
    sink = 7;
}

KEEP void never_called()
{
    sink = 8;
}
}

int main()
{
    app::Model model;
    sink = model.forward(1) + (int)model.forward("two", 2).size();
    for (int i = 0; i < 3; i++)
        model(i);
    app::Cache<int>::store(1, 'a');
    app::Cache<long>::store(1L, 2.0);
    hidden();
    for (int i = 0; i < 4; i++)
        cloned(sink + i, sink);
    original();
    other_name();
    also_inlined();
}
