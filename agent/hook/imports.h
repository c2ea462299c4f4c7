/* What a loaded module takes from others. */
#pragma once

#include <link.h>

typedef void ImportVisitor(const char *symbol, const Elf64_Rela *relocation, void *data);

/* The name by which others import it, its SONAME; or "". */
const char *imports_own_name(const struct dl_phdr_info *info);

/* Once for each slot that the loader fills with another module's address. */
void imports_visit(const struct dl_phdr_info *info, ImportVisitor *visit, void *data);
