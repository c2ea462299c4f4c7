#include "plan/module_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mip_contract.h"
#include "plan/symbol_name.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static Elf *open_elf(const char *path, GError **error)
{
    elf_version(EV_CURRENT);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_null(error, "cannot open %s: %s", path, g_strerror(errno));
    struct stat status;
    Elf *elf =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    const Elf64_Ehdr *header = elf ? elf64_getehdr(elf) : NULL;
    bool usable = header && header->e_machine == EM_X86_64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
                  (uintptr_t)header % _Alignof(Elf64_Ehdr) == 0 && elf_cntl(elf, ELF_C_FDREAD) == 0;
    close(fd);
    if (usable)
        return elf;
    elf_end(elf);
    return fail_null(error, "%s is not an x86-64 program or library", path);
}

static const Elf64_Shdr *section_header(Elf_Scn *section)
{
    const Elf64_Shdr *header = elf64_getshdr(section);
    return (uintptr_t)header % _Alignof(Elf64_Shdr) == 0 ? header : NULL;
}

const Elf64_Shdr *module_file_section(Elf *elf, const char *name)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = section_header(section);
        if (header && header->sh_size && header->sh_type != SHT_NOBITS &&
            g_strcmp0(elf_strptr(elf, names, header->sh_name), name) == 0)
            return header;
    }
    return NULL;
}

static bool read_symbols(Elf *elf, Elf_Scn *section, SymbolTable *table)
{
    const Elf64_Shdr *header = section_header(section);
    const Elf_Data *symbols = header ? elf_getdata(section, NULL) : NULL;
    const Elf_Data *strings = symbols ? elf_getdata(elf_getscn(elf, header->sh_link), NULL) : NULL;
    if (!strings || symbols->d_type != ELF_T_SYM || !symbols->d_buf || !strings->d_buf || !strings->d_size ||
        ((const char *)strings->d_buf)[strings->d_size - 1] != '\0')
        return false;
    *table =
        (SymbolTable){symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym), strings->d_size, strings->d_buf};
    return true;
}

static bool add_tables(ModuleFile *file, Elf *elf, Elf64_Word type)
{
    unsigned before = file->tables->len;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = section_header(section);
        SymbolTable table;
        if (header && header->sh_type == type && read_symbols(elf, section, &table))
            g_array_append_val(file->tables, table);
    }
    return file->tables->len > before;
}

/* Where debuggers look. The build id must agree, or the addresses would be another build's. */
static Elf *open_debug_file(const ModuleFile *file)
{
    const uint8_t *id;
    ssize_t length = dwelf_elf_gnu_build_id(file->elf, (const void **)&id);
    if (length < 2)
        return NULL;
    GString *by_id = g_string_new(DEBUG_FOLDER "/.build-id/");
    for (ssize_t i = 0; i < length; i++)
        g_string_append_printf(by_id, i == 0 ? "%02x/" : "%02x", id[i]);
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(file->elf, &checksum);
    g_autofree char *folder = g_path_get_dirname(file->path);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(paths, g_string_free(g_string_append(by_id, ".debug"), FALSE));
    if (link) {
        g_ptr_array_add(paths, g_build_filename(folder, link, NULL));
        g_ptr_array_add(paths, g_build_filename(folder, ".debug", link, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_FOLDER, folder, link, NULL));
    }
    for (unsigned i = 0; i < paths->len; i++) {
        Elf *debug = open_elf(paths->pdata[i], NULL);
        const void *other;
        if (debug && dwelf_elf_gnu_build_id(debug, &other) == length &&
            memcmp(id, other, (size_t)length) == 0)
            return debug;
        elf_end(debug);
    }
    return NULL;
}

static bool is_in_file(const ModuleFile *file, const Elf64_Phdr *segment)
{
    return segment->p_offset <= file->size && segment->p_filesz <= file->size - segment->p_offset;
}

static void find_starts(ModuleFile *file, const Elf64_Phdr *segment)
{
    /* Version 1; a 4-byte pointer and count; a table of 4-byte offsets from here. All linkers write it. */
    static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
    const uint8_t *header = file->bytes + segment->p_offset;
    if (!is_in_file(file, segment) || segment->p_filesz < 12 || segment->p_offset % 4 ||
        memcmp(header, usual, 4) != 0)
        return;
    file->starts = (const int32_t *)(header + 12);
    file->start_count = MIN(((const uint32_t *)header)[2], (segment->p_filesz - 12) / 8);
    file->starts_base = segment->p_vaddr;
}

ModuleFile *module_file_open(const char *path, GError **error)
{
    Elf *elf = open_elf(path, error);
    if (!elf)
        return NULL;
    ModuleFile *file = NEW(ModuleFile, .path = g_strdup(path), .name = g_path_get_basename(path), .elf = elf);
    file->bytes = (const uint8_t *)elf_rawfile(elf, &file->size);
    file->segments = elf64_getphdr(elf);
    if (!file->segments || (uintptr_t)file->segments % _Alignof(Elf64_Phdr) ||
        elf_getphdrnum(elf, &file->segment_count) != 0)
        file->segment_count = 0;
    for (size_t i = file->segment_count; i-- > 0;) {
        file->lowest = file->segments[i].p_type == PT_LOAD ? file->segments[i].p_vaddr : file->lowest;
        file->has_interpreter |= file->segments[i].p_type == PT_INTERP;
        file->is_dynamic |= file->segments[i].p_type == PT_DYNAMIC;
        if (file->segments[i].p_type == PT_GNU_EH_FRAME)
            find_starts(file, &file->segments[i]);
    }
    file->has_constructors = module_file_section(elf, ".init_array") || module_file_section(elf, ".init");

    file->tables = g_array_new(FALSE, FALSE, sizeof(SymbolTable));
    add_tables(file, elf, SHT_DYNSYM);
    if (!add_tables(file, elf, SHT_SYMTAB)) {
        file->debug = open_debug_file(file);
        file->is_stripped = !file->debug || !add_tables(file, file->debug, SHT_SYMTAB);
    }
    if (file->is_stripped)
        virtuals_name(file);
    return file;
}

void module_file_close(ModuleFile *file)
{
    elf_end(file->elf);
    elf_end(file->debug);
    g_array_unref(file->tables);
    if (file->made_symbols) {
        g_array_unref(file->made_symbols);
        g_string_free(file->made_strings, TRUE);
    }
    g_free(file->path);
    g_free(file->name);
    g_free(file);
}

uint64_t module_file_hash(const ModuleFile *file)
{
    return contract_hash(file->segments, file->segment_count * sizeof *file->segments);
}

static const Elf64_Phdr *segment_at(const ModuleFile *file, uint64_t address, Elf64_Word flag)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & flag) && is_in_file(file, segment) &&
            segment->p_vaddr < INT64_MAX / 2 && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    }
    return NULL;
}

const uint8_t *module_file_code(const ModuleFile *file, uint64_t address, uint64_t *low, uint64_t *high)
{
    const Elf64_Phdr *segment = segment_at(file, address, PF_X);
    if (!segment)
        return NULL;
    *low = segment->p_vaddr;
    *high = segment->p_vaddr + segment->p_filesz;
    return file->bytes + segment->p_offset + (address - segment->p_vaddr);
}

bool module_file_read(const ModuleFile *file, uint64_t address, void *value, size_t size)
{
    const Elf64_Phdr *segment = segment_at(file, address, PF_R);
    if (!segment || segment->p_filesz - (address - segment->p_vaddr) < size)
        return false;
    memcpy(value, file->bytes + segment->p_offset + (address - segment->p_vaddr), size);
    return true;
}

static uint64_t start_at(const ModuleFile *file, size_t index)
{
    return file->starts_base + (uint64_t)(int64_t)file->starts[2 * index];
}

static size_t count_starts_through(const ModuleFile *file, uint64_t address)
{
    size_t low = 0, high = file->start_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (start_at(file, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t module_file_start_before(const ModuleFile *file, uint64_t address)
{
    size_t count = count_starts_through(file, address);
    return count ? start_at(file, count - 1) : 0;
}

uint64_t module_file_start_after(const ModuleFile *file, uint64_t address)
{
    size_t count = count_starts_through(file, address);
    return count < file->start_count ? start_at(file, count) : UINT64_MAX;
}

GArray *module_file_import_slots(const ModuleFile *file, const char *const names[])
{
    GArray *slots = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = section_header(section);
        const Elf_Data *data = header && header->sh_type == SHT_RELA ? elf_getdata(section, NULL) : NULL;
        SymbolTable table;
        if (!data || !data->d_buf || data->d_type != ELF_T_RELA ||
            !read_symbols(file->elf, elf_getscn(file->elf, header->sh_link), &table))
            continue;
        const Elf64_Rela *relocations = data->d_buf;
        for (size_t i = 0; i < data->d_size / sizeof *relocations; i++) {
            size_t index = ELF64_R_SYM(relocations[i].r_info), type = ELF64_R_TYPE(relocations[i].r_info);
            if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) && index < table.count &&
                table.symbols[index].st_name < table.strings_size &&
                !symbol_is_mangled(table.strings + table.symbols[index].st_name) &&
                g_strv_contains(names, table.strings + table.symbols[index].st_name))
                g_array_append_val(slots, relocations[i].r_offset);
        }
    }
    return slots;
}
