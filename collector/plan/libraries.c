#include "plan/libraries.h"

#include <string.h>

/* Not the loader that the file names: that could be any program. */
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"

GPtrArray *libraries_of(const char *path, GError **error)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *listing = NULL, *complaint = NULL;
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "LD_PRELOAD");
    char *command[] = {SYSTEM_LOADER, "--list", (char *)path, NULL};
    int status;
    if (!g_spawn_sync(NULL, command, environment, G_SPAWN_DEFAULT, NULL, NULL, &listing, &complaint, &status,
                      error))
        return paths;
    if (status != 0)
        fail(error, "its libraries cannot be listed: %s", g_strstrip(complaint));

    /* "\tlibm.so.6 => /lib/libm.so.6 (0x7f...)" */
    g_auto(GStrv) lines = g_strsplit(listing, "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *arrow = strstr(*line, " => "), *end = g_strrstr(*line, " (0x");
        if (arrow && end > arrow + strlen(" => "))
            g_ptr_array_add(paths, g_strndup(arrow + strlen(" => "), (size_t)(end - arrow) - strlen(" => ")));
    }
    return paths;
}
