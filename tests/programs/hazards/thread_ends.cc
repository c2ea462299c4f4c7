// Threads that end inside hooked functions, with destructors and cleanup handlers on the way.
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "program.h"

static std::atomic<int> waiting;
static int cleaned;

extern "C" KEEP void clean(void *)
{
    cleaned++;
}

struct Guard {
    ~Guard()
    {
        clean(nullptr);
    }
};

extern "C" {
KEEP void inner(bool exits)
{
    Guard guard;
    if (exits)
        pthread_exit(&cleaned);
    for (waiting++;;)
        pause();
}

KEEP void jumper(bool exits)
{
    inner(exits);
}

KEEP void *outer(void *exits)
{
    pthread_cleanup_push(clean, nullptr);
    jumper(exits != nullptr);
    pthread_cleanup_pop(0);
    return nullptr;
}
}

int main(int argc, char **argv)
{
    bool exits = SCENARIO("exit");
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, nullptr, outer, exits ? argv : nullptr);
        while (!exits && waiting == i)
            sleep_ms(1);
        if (!exits)
            pthread_cancel(thread);
        pthread_join(thread, &result);
        CHECK(result == (exits ? &cleaned : PTHREAD_CANCELED));
    }
    printf("%d cleaned\n", cleaned);
}
