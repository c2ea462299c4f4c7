#include "process/mappings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/proc.h"
#include "plan/module_file.h"

enum { PAGE = 4096 };

/* "low-high rwxp offset device inode   path" */
bool maps_parse(char *text, MapsLine *line)
{
    *line = (MapsLine){.low = strtoull(text, &text, 16)};
    if (*text != '-')
        return false;
    line->high = strtoull(text + 1, &text, 16);
    if (strlen(text) < 6)
        return false;
    line->is_code = text[3] == 'x';
    line->offset = strtoull(text + 6, &text, 16);
    text += strspn(text, " ");
    line->inode = strtoull(text + strcspn(text, " "), &text, 10);
    line->path = text + strspn(text, " ");
    return true;
}

char *maps_reach(int pid, const MapsLine *line)
{
    if (g_str_has_suffix(line->path, MAPS_DELETED)) {
        g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid), *program = g_file_read_link(link, NULL);
        return g_strcmp0(program, line->path) == 0
                   ? g_steal_pointer(&link)
                   : g_strdup_printf("/proc/%d/map_files/%lx-%lx", pid, line->low, line->high);
    }
    g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", pid, line->path);
    struct stat theirs, ours;
    bool differs =
        stat(inside, &theirs) == 0 &&
        (stat(line->path, &ours) != 0 || ours.st_ino != theirs.st_ino || ours.st_dev != theirs.st_dev);
    return g_strdup(differs ? inside : line->path);
}

static void add_exports(const ModuleFile *file, uint64_t start, Export *exports, size_t count)
{
    uint64_t lowest = file->lowest / PAGE * PAGE;
    /* The first table is the dynamic one, where extension modules find these. */
    const SymbolTable *table = file->tables->len ? &g_array_index(file->tables, SymbolTable, 0) : NULL;
    for (size_t i = 0; table && i < table->count; i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        for (size_t k = 0;
             k < count && symbol->st_shndx != SHN_UNDEF && symbol->st_name < table->strings_size; k++)
            if (!exports[k].address && strcmp(table->strings + symbol->st_name, exports[k].name) == 0)
                exports[k] = (Export){exports[k].name, start - lowest + symbol->st_value, symbol->st_size};
    }
}

void maps_find_python(int pid, Export *exports, size_t count)
{
    g_autofree char *maps = proc_read(pid, "maps", NULL), *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *program = g_file_read_link(link, NULL);
    for (char *rest = maps; rest;) {
        MapsLine line;
        if (!maps_parse(strsep(&rest, "\n"), &line) || line.offset || *line.path != '/')
            continue;
        const char *name = strrchr(line.path, '/') + 1;
        if (g_strcmp0(line.path, program) != 0 && !strstr(name, "python3"))
            continue;
        g_autofree char *path = maps_reach(pid, &line);
        g_autoptr(ModuleFile) file = module_file_open(path, NULL);
        if (file)
            add_exports(file, line.low, exports, count);
    }
}
