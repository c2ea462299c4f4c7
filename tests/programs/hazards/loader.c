/* Calls value() in the libraries that plugin.c makes: linked, or else loaded from the arguments. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "program.h"

#ifdef LINKED
int value(int x), old_value(int x);
#ifdef VERSIONED
__asm__(".symver old_value, value@V1");
#endif

int main(void)
{
    for (int i = 0; i < 10; i++) {
        printf("%d\n", value(i));
#ifdef VERSIONED
        printf("%d\n", old_value(i));
#endif
    }
}
#else
static _Atomic int is_over;

static void *look_up(void *unused)
{
    while (!is_over)
        CHECK(dlsym(RTLD_DEFAULT, "puts"));
    return unused;
}

static void *grow_heap(void *unused)
{
    for (size_t size = 1 << 16; !is_over; sleep_ms(1), size = size % (1 << 24) + (1 << 16)) {
        void *volatile memory = malloc(size);
        free(memory);
    }
    return unused;
}

/* Arguments: what two other threads do meanwhile, a number of rounds, and libraries. */
int main(int argc, char **argv)
{
    pthread_t threads[2];
    void *(*company)(void *) = SCENARIO("lookups") ? look_up : SCENARIO("heap") ? grow_heap : NULL;
    for (int i = 0; company && i < 2; i++)
        pthread_create(&threads[i], NULL, company, NULL);
    long sum = 0;
    for (int round = 0; round < strtol(argv[2], NULL, 10); round++) {
        for (int i = 3; i < argc; i++) {
            void *library = dlopen(argv[i], RTLD_NOW);
            CHECK(library);
            int (*value)(int) = dlsym(library, "value");
            sum += value ? value(round) : 0;
            if (!SCENARIO("keep"))
                dlclose(library);
        }
    }
    is_over = 1;
    for (int i = 0; company && i < 2; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", sum);
}
#endif
