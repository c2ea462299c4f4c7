#include "base/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool cannot_write(const char *path, int cause, GError **error)
{
    return fail(error, "cannot write %s: %s", path, g_strerror(cause));
}

static bool write_and_close(int descriptor, const char *path, FileWriter write, const void *data,
                            GError **error)
{
    FILE *out = fdopen(descriptor, "w");
    if (!out) {
        cannot_write(path, errno, error);
        close(descriptor);
        return false;
    }
    char buffer[1 << 16];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    bool written = write(out, data, error);
    if (written && ferror(out))
        written = cannot_write(path, errno, error);
    if (fclose(out) != 0 && written)
        written = cannot_write(path, errno, error);
    return written;
}

bool replace_file(const char *path, FileWriter write, const void *data, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_build_filename(folder, ".mip-draft-XXXXXX", NULL);
    int descriptor = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return cannot_write(path, errno, error);
    bool done = write_and_close(descriptor, path, write, data, error) &&
                (rename(draft, path) == 0 || cannot_write(path, errno, error));
    if (!done)
        unlink(draft);
    return done;
}
