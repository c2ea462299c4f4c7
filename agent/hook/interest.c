#include "hook/interest.h"

#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/sys.h"
#include "hook/imports.h"
#include "preset_modules.h"
#include "session/session.h"

static const char *const name_parts[] = {PRESET_MODULES, "libcuda"};

/* The loader's count of loads when no module was of interest. */
static unsigned long long dull_at;

static bool has_name_of_interest(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < sizeof name_parts / sizeof *name_parts; i++)
        if (strstr(name, name_parts[i]))
            return true;
    return strncmp(name, "lib", 3) == 0 &&
           strstr(name, "omp"); /* as plan/selection.c knows an OpenMP runtime */
}

/* It may have been loaded through links, as OpenBLAS is through liblapack.so.3. */
static bool leads_to_name_of_interest(const char *start)
{
    enum { MOST_LINKS = 8, ROOM = 1024 };
    char path[ROOM], target[ROOM] = "";
    size_t length = strlen(start);
    if (length >= ROOM)
        return true;
    memcpy(path, start, length + 1);
    for (int links = 0; links < MOST_LINKS && !has_name_of_interest(path); links++) {
        long size = sys(readlink, path, target, ROOM);
        if (size <= 0)
            return false;
        const char *slash = *target == '/' ? NULL : strrchr(path, '/');
        size_t kept = slash ? (size_t)(slash + 1 - path) : 0;
        if (kept + (size_t)size >= ROOM)
            break;
        memcpy(path + kept, target, (size_t)size);
        path[kept + (size_t)size] = '\0';
    }
    return true;
}

/* Where no system call is safe, the name that a library gives itself stands for its file's. */
static bool has_library_name_of_interest(const struct dl_phdr_info *info)
{
    const char *own_name = imports_own_name(info);
    return has_name_of_interest(own_name) ||
           (session.may_be_confined ? !*own_name || has_name_of_interest(info->dlpi_name)
                                    : leads_to_name_of_interest(info->dlpi_name));
}

static bool has_program_name_of_interest(void)
{
    char path[PATH_MAX] = "";
    sys(readlink, "/proc/self/exe", path, sizeof path - 1);
    return has_name_of_interest(path) || has_name_of_interest((const char *)getauxval(AT_EXECFN));
}

/* A module that uses mip.h refers to the library. */
static void check_import(const char *symbol, UNUSED const Elf64_Rela *relocation, void *is_of_interest)
{
    if (strcmp(symbol, "mip_api_1") == 0 || strcmp(symbol, "mip_requests_1") == 0)
        *(bool *)is_of_interest = true;
}

bool module_is_of_interest(const struct dl_phdr_info *info)
{
    if (info->dlpi_adds == dull_at)
        return false;
    bool is_of_interest =
        *info->dlpi_name ? has_library_name_of_interest(info) : has_program_name_of_interest();
    if (!is_of_interest)
        imports_visit(info, check_import, &is_of_interest);
    return is_of_interest;
}

static int check_module(struct dl_phdr_info *info, UNUSED size_t size, void *loads)
{
    *(unsigned long long *)loads = info->dlpi_adds;
    return module_is_of_interest(info);
}

/* A program of any name may have the interpreter linked in. */
extern const char *Py_GetVersion(void) __attribute__((weak, visibility("default")));

bool any_module_is_of_interest(void)
{
    unsigned long long loads = 0;
    if (Py_GetVersion || dl_iterate_phdr(check_module, &loads))
        return true;
    dull_at = loads;
    return false;
}
