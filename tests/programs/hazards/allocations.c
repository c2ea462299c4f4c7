/* Threads that allocate, map and open; with `overflow`, one bad write at the end. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "program.h"

KEEP void churn(size_t size)
{
    char *volatile memory = malloc(size);
    memory[size - 1] = 1;
    free(memory);
    munmap(mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
    close(open("/dev/null", O_RDONLY));
}

static void *work(void *unused)
{
    for (size_t i = 1; i <= 200; i++)
        churn(i * i * 100);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    jmp_buf here;
    if (!setjmp(here))
        longjmp(here, 1);
    if (SCENARIO("overflow")) {
        volatile char *memory = malloc(argc);
        memory[argc] = 1;
        free((void *)memory);
    }
    puts("done");
}
