#include "store/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

int files_open_one(const char *folder, const char *name, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

bool files_open(Files *files, const char *folder, int flags)
{
    files->plans = files_open_one(folder, PLANS_FILE, O_RDWR | flags);
    if (flags & O_CREAT)
        flock(files->plans, LOCK_EX);
    files->recording = files_open_one(folder, RECORDING_FILE, O_RDWR | flags);
    files->presence = files_open_one(folder, PRESENCE_FILE, O_RDWR | flags);
    return files->plans >= 0 && files->recording >= 0 && files->presence >= 0;
}

void files_close(const Files *files)
{
    close(files->recording);
    close(files->plans);
    close(files->presence);
}

bool files_are_deserted(const Files *files)
{
    return flock(files->presence, LOCK_EX | LOCK_NB) == 0;
}

void files_remove(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}
