#include "hook/imports.h"

#include "hook/patch.h"

static uintptr_t tag_value(const Elf64_Dyn *dynamic, int64_t tag)
{
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic->d_un.d_val;
    return 0;
}

/* The loader adds the module's base to these, unless the dynamic section is read-only. */
static const void *tag_address(const struct dl_phdr_info *info, const Elf64_Dyn *dynamic, int64_t tag)
{
    uintptr_t value = tag_value(dynamic, tag);
    return (const void *)(value && !segment_at(info, value)->p_memsz ? value + info->dlpi_addr : value);
}

static const Elf64_Dyn *dynamic_section(const struct dl_phdr_info *info)
{
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == PT_DYNAMIC)
            return (const Elf64_Dyn *)(info->dlpi_addr + segment->p_vaddr);
    return NULL;
}

const char *imports_own_name(const struct dl_phdr_info *info)
{
    const Elf64_Dyn *dynamic = dynamic_section(info);
    const char *strings = tag_address(info, dynamic, DT_STRTAB);
    return strings ? strings + tag_value(dynamic, DT_SONAME) : "";
}

void imports_visit(const struct dl_phdr_info *info, ImportVisitor *visit, void *data)
{
    const Elf64_Dyn *dynamic = dynamic_section(info);
    const Elf64_Sym *symbols = tag_address(info, dynamic, DT_SYMTAB);
    const char *strings = tag_address(info, dynamic, DT_STRTAB);
    const struct {
        const Elf64_Rela *rows;
        size_t first, bytes;
    } tables[] = {
        {tag_address(info, dynamic, DT_JMPREL), 0, tag_value(dynamic, DT_PLTRELSZ)},
        {tag_address(info, dynamic, DT_RELA), tag_value(dynamic, DT_RELACOUNT),
         tag_value(dynamic, DT_RELASZ)},
    };
    for (size_t t = 0; symbols && strings && t < sizeof tables / sizeof *tables; t++) {
        for (size_t i = tables[t].first; tables[t].rows && i < tables[t].bytes / sizeof(Elf64_Rela); i++) {
            const Elf64_Rela *row = &tables[t].rows[i];
            uint64_t type = ELF64_R_TYPE(row->r_info);
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(row->r_info)];
            if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64) &&
                !row->r_addend && symbol->st_shndx == SHN_UNDEF)
                visit(strings + symbol->st_name, row, data);
        }
    }
}
