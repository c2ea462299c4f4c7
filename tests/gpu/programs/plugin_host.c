/* Loads each library with RTLD_LOCAL, or as OPEN says, and runs the function that is named first. */
#include <dlfcn.h>

#include "program.h"

#ifndef OPEN
#define OPEN(path) dlopen(path, RTLD_LAZY | RTLD_LOCAL)
#endif

#ifdef NUMBER
int cudnnCreate(void)
{
    return NUMBER;
}
#else
int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        void *library = OPEN(argv[i]);
        CHECK(library);
        printf("%d\n", ((int (*)(void))dlsym(library, argv[1]))());
    }
    return 0;
}
#endif
