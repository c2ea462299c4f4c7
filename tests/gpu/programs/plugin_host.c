/* Loads each library with RTLD_LOCAL, and runs the function that is named first. */
#include <dlfcn.h>

#include "program.h"

#ifdef NUMBER
int cudnnCreate(void)
{
    return NUMBER;
}
#else
int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL);
        CHECK(library);
        printf("%d\n", ((int (*)(void))dlsym(library, argv[1]))());
    }
    return 0;
}
#endif
