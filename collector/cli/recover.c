#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "record/recover.h"

extern const Command recover_command;

static void find_recordings(GPtrArray *folders)
{
    g_auto(GStrv) places = store_places();
    for (char **place = places; *place; place++) {
        g_autoptr(GDir) listing = g_dir_open(*place, 0, NULL);
        for (const char *name; listing && (name = g_dir_read_name(listing));) {
            g_autofree char *path = g_build_filename(*place, name, NULL);
            struct stat folder;
            if (g_str_has_prefix(name, STORE_PREFIX) && lstat(path, &folder) == 0 &&
                S_ISDIR(folder.st_mode) && folder.st_uid == geteuid())
                g_ptr_array_add(folders, g_steal_pointer(&path));
        }
    }
}

static int run(int argc, char **argv, GError **error)
{
    if (!command_parse(&recover_command, (const GOptionEntry *const[]){NULL}, &argc, &argv, error))
        return EXIT_BAD_USAGE;
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    for (int i = 1; i < argc; i++)
        g_ptr_array_add(folders, g_strdup(argv[i]));
    if (argc == 1)
        find_recordings(folders);

    int status = 0;
    g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < folders->len; i++) {
        g_autoptr(GError) cause = NULL;
        if (recover_recording(folders->pdata[i], written, &cause) ||
            (argc == 1 && cause->domain == G_FILE_ERROR))
            continue;
        warn("%s", cause->message);
        status = EXIT_BAD_INPUT;
    }
    for (unsigned i = 0; i < written->len; i++)
        puts(written->pdata[i]);
    if (!written->len && !status)
        warn("nothing to recover: no recording of yours has lost its collector");
    return status;
}

const Command recover_command = {
    "recover", "[FOLDER...]", "Write reports from recordings whose collector died", "mip recover", run,
};
