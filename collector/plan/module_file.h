/* An x86-64 program or shared library on disk: its code and its functions. Addresses are the file's own. */
#pragma once

#include <libelf.h>
#include <stdint.h>
#include <string.h>

#include "base/arrays.h"
#include "base/error.h"

typedef struct {
    const char *name; /* valid while the file is open */
    uint64_t address, size;
    bool is_ifunc;
} Symbol;

typedef struct {
    const Elf64_Sym *symbols;
    size_t count, strings_size;
    const char *strings;
} SymbolTable;

typedef struct {
    char *path, *name; /* the name is without the folder */
    Elf *elf;
    Elf *debug;           /* a separate file with its symbols, or NULL */
    GArray *tables;       /* SymbolTable */
    GArray *made_symbols; /* of the table that virtuals.c adds, or NULL */
    GString *made_strings;
    const uint8_t *bytes;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
    uint64_t lowest;       /* the address of its first segment */
    const int32_t *starts; /* pairs from .eh_frame_hdr, the first of each a function's start; or NULL */
    size_t start_count;
    uint64_t starts_base;
    bool is_stripped, has_constructors, has_interpreter, is_dynamic;
} ModuleFile;

ModuleFile *module_file_open(const char *path, GError **error);
void module_file_close(ModuleFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModuleFile, module_file_close)

/* A step of opening, in virtuals.c: adds a symbol table to the file, if it is one whose classes are known. */
void virtuals_name(ModuleFile *file);

/* Not a library; libc, for one, has an interpreter too. */
static inline bool module_file_is_program(const ModuleFile *file)
{
    return file->has_interpreter && !strstr(file->name, ".so");
}

uint64_t module_file_hash(const ModuleFile *file);

/* The section with that name and some content, or NULL. */
const Elf64_Shdr *module_file_section(Elf *elf, const char *name);

/* The code at an address, with the bounds of its segment; NULL if the address is not in code. */
const uint8_t *module_file_code(const ModuleFile *file, uint64_t address, uint64_t *low, uint64_t *high);

/* Copies what the file has for an address, before any relocation. */
bool module_file_read(const ModuleFile *file, uint64_t address, void *value, size_t size);

/* From the unwind table, which stripping leaves: the last function that starts at or before an address,
 * or 0; and the first after it, or UINT64_MAX. */
uint64_t module_file_start_before(const ModuleFile *file, uint64_t address);
uint64_t module_file_start_after(const ModuleFile *file, uint64_t address);

/* The addresses (uint64_t) of the GOT slots through which it calls any of `names`. */
GArray *module_file_import_slots(const ModuleFile *file, const char *const names[]);

/* Walks the defined functions; a function may come up twice. Start with a zeroed cursor. */
typedef struct {
    unsigned table;
    size_t index;
} SymbolCursor;

static inline bool module_file_next(const ModuleFile *file, SymbolCursor *cursor, Symbol *symbol)
{
    for (; cursor->table < file->tables->len; cursor->table++, cursor->index = 0) {
        const SymbolTable *table = &g_array_index(file->tables, SymbolTable, cursor->table);
        while (cursor->index < table->count) {
            const Elf64_Sym *entry = &table->symbols[cursor->index++];
            unsigned type = ELF64_ST_TYPE(entry->st_info);
            if ((type == STT_FUNC || type == STT_GNU_IFUNC) && entry->st_shndx != SHN_UNDEF &&
                entry->st_name && entry->st_name < table->strings_size) {
                *symbol = (Symbol){table->strings + entry->st_name, entry->st_value, entry->st_size,
                                   type == STT_GNU_IFUNC};
                return true;
            }
        }
    }
    return false;
}
