/* Makes room for a jump at a function's entry, by moving its first instructions into a trampoline:
 *
 *     the switch, which may jump to `moved`    the patch jumps here
 *     push [target]; jmp [entry point]
 *     target: address of `moved`
 *     site << KEY_BITS
 *     moved:  the first instructions, adjusted; jmp to the rest of the function
 */
#pragma once

#include <elfutils/libdw.h>

#include "plan/match.h"

/* A plan's patches, fixups and code, as mip_contract.h lays them out. */
typedef struct {
    const ModuleFile *file;
    GArray *patches, *fixups;
    GByteArray *code;
    GArray *caller_readers;  /* the module's GOT slots for functions_that_read_their_caller, once needed */
    Dwarf_CFI *unwind_rules; /* or NULL */
} Relocator;

void relocator_init(Relocator *relocator, const ModuleFile *file);
void relocator_clear(Relocator *relocator);

/* Adds a patch and a trampoline, and returns NULL; or adds nothing, and returns why it is not safe. */
const char *relocate(Relocator *relocator, const Function *function, EntryPoint entry);

/* From a trampoline's entry: the end of the jump to the entry point, `target`, and the site. */
enum { TRAMPOLINE_JUMP_END = 14, TRAMPOLINE_TARGET = 16, TRAMPOLINE_SITE = TRAMPOLINE_HEAD - 8 };
enum { TRAMPOLINE_ALIGNMENT = 16 };
