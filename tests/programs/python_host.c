/* Loads the libpython of its first argument as a plugin would, and runs its second. With -DVERSION it only
 * poses as an interpreter. */
#include <dlfcn.h>

#ifdef VERSION
const char *Py_GetVersion(void)
{
    return VERSION;
}
#endif

int main(int argc, char **argv)
{
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : 0;
    if (!library)
        return argc != 1;
    ((void (*)(void))dlsym(library, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(argv[2]);
    return status || ((int (*)(void))dlsym(library, "Py_FinalizeEx"))();
}
