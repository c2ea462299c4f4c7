#include "plan/relocate.h"

#include <dwarf.h>
#include <string.h>

#include "mip_live_contract.h"
#include "plan/inbound_jumps.h"
#include "plan/unhookable.h"

enum {
    GUESSED_SIZE = 1024, /* at most, for a function whose symbol has none */
    LOOP_LIMIT = 1024,   /* the longest loop at a function's entry that is moved whole */
    OPCODE_PUSH_MODRM = 0x35,
    OPCODE_JMP_MODRM = 0x25,
};

static const char loops_to_entry[] =
    "it loops back to its first instruction, and each turn would count as a call";

typedef struct {
    uint64_t from, to;
} Branch;

static bool ends_flow(const Instruction *instruction)
{
    return instruction_is(instruction, ZYDIS_MNEMONIC_RET) ||
           instruction_is(instruction, ZYDIS_MNEMONIC_JMP) ||
           instruction_is(instruction, ZYDIS_MNEMONIC_UD2) || instruction_is(instruction, ZYDIS_MNEMONIC_HLT);
}

static bool is_padding(const Instruction *instruction)
{
    return instruction_is(instruction, ZYDIS_MNEMONIC_NOP) ||
           instruction_is(instruction, ZYDIS_MNEMONIC_INT3) ||
           (instruction->bytes[0] == 0 && instruction->bytes[1] == 0);
}

static uint64_t function_end(const ModuleFile *file, const Function *function, const Code *code)
{
    /* Assembly often leaves the size out. */
    uint64_t guess =
        MIN(function->next_symbol, module_file_start_after(file, function->address)) - function->address;
    return function->address +
           MIN(function->size ? function->size : MIN(guess, GUESSED_SIZE), code->high - function->address);
}

/* ---- What makes a patch unsafe ---- */

/* The GOT slot that it jumps through, directly or by way of the PLT; or 0. */
static uint64_t slot_jumped_through(const Code *code, const Instruction *instruction)
{
    if (instruction->is_branch)
        return instruction_is(instruction, ZYDIS_MNEMONIC_CALL) ? 0
                                                                : code_plt_slot(code, instruction->target);
    return instruction_is(instruction, ZYDIS_MNEMONIC_JMP) && instruction->is_rip_relative
               ? instruction->target
               : 0;
}

static bool jumps_to_caller_reader(Relocator *relocator, const Code *code, const Instruction *instruction)
{
    uint64_t slot = slot_jumped_through(code, instruction);
    if (!slot)
        return false;
    if (!relocator->caller_readers)
        relocator->caller_readers =
            module_file_import_slots(relocator->file, functions_that_read_their_caller);
    FOR_EACH (const uint64_t, reader, relocator->caller_readers)
        if (*reader == slot)
            return true;
    return false;
}

/* Collects the branches within the function that lead near its entry. */
static const char *read_body(Relocator *relocator, const Code *code, uint64_t start, uint64_t end,
                             GArray *branches)
{
    Instruction instruction;
    for (uint64_t at = start; at < end; at = instruction.end) {
        if (!code_decode(code, at, &instruction)) {
            /* Data or a newer instruction; inbound_jumps_enter() looks at every byte in any case. */
            instruction.end = at + 1;
            continue;
        }
        bool stays_inside = instruction.is_branch && instruction.target >= start && instruction.target < end;
        if (!stays_inside && jumps_to_caller_reader(relocator, code, &instruction))
            return "it ends by jumping to dlopen or dlsym, which act on the address of their caller";
        bool is_recursion = instruction_is(&instruction, ZYDIS_MNEMONIC_CALL) && instruction.target == start;
        if (stays_inside && !is_recursion && instruction.target <= start + LOOP_LIMIT)
            g_array_append_val(branches, ((Branch){at, instruction.target}));
    }
    return NULL;
}

/* Whether the unwind rules show something else than a return address on top of the stack. */
static bool is_inside_a_frame(const Relocator *relocator, uint64_t address)
{
    enum { RSP = 7 };
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op *rule;
    size_t length;
    if (!relocator->unwind_rules || dwarf_cfi_addrframe(relocator->unwind_rules, address, &frame) != 0 ||
        dwarf_frame_cfa(frame, &rule, &length) != 0 || length == 0)
        return false;
    return length > 1 || rule->atom != DW_OP_bregx || rule->number != RSP || rule->number2 != sizeof address;
}

/* ---- Writing the trampoline ---- */

static void emit(Relocator *relocator, const void *bytes, size_t size)
{
    g_byte_array_append(relocator->code, bytes, (unsigned)size);
}

#define EMIT(relocator, ...)                                                                                 \
    emit(relocator, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void emit_fixup(Relocator *relocator, FixupKind kind, uint64_t target)
{
    g_array_append_val(relocator->fixups, ((Fixup){relocator->code->len, kind, (int64_t)target}));
    emit(relocator, &(uint64_t){0}, kind == FIXUP_RELATIVE ? 4 : 8);
}

/* An instruction whose operand is at `offset` in the plan's code. */
static void emit_indirect(Relocator *relocator, uint8_t modrm, uint64_t offset)
{
    EMIT(relocator, 0xff, modrm);
    emit(relocator, &(int32_t){(int32_t)(offset - (relocator->code->len + 4))}, 4);
}

static void emit_copy(Relocator *relocator, const Instruction *instruction)
{
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    size_t before = instruction->is_rip_relative ? decoded->raw.disp.offset : decoded->length;
    emit(relocator, instruction->bytes, before);
    if (instruction->is_rip_relative) {
        size_t after = decoded->length - before - 4;
        emit_fixup(relocator, FIXUP_RELATIVE, instruction->target - after);
        emit(relocator, instruction->bytes + before + 4, after);
    }
}

/* A call becomes a push and a jump, so that it returns into the function, which has unwind rules. */
static const char *emit_call(Relocator *relocator, const Instruction *call)
{
    const ZydisDecodedInstruction *decoded = &call->decoded;
    if (!call->is_branch &&
        (decoded->raw.modrm.reg != 2 || (decoded->raw.modrm.rm == 4 && decoded->raw.modrm.mod != 3)))
        return "it begins with a call that cannot be moved";
    uint8_t jump_length = call->is_branch ? JUMP_SIZE : decoded->length;
    EMIT(relocator, 0xff, OPCODE_PUSH_MODRM, jump_length, 0, 0, 0);
    if (call->is_branch) {
        EMIT(relocator, 0xe9);
        emit_fixup(relocator, FIXUP_RELATIVE, call->target);
    } else {
        unsigned modrm = relocator->code->len + decoded->raw.modrm.offset;
        emit_copy(relocator, call);
        relocator->code->data[modrm] += (4 - 2) << 3; /* ff /2 is call, ff /4 is jmp */
    }
    emit_fixup(relocator, FIXUP_MODULE, call->end);
    return NULL;
}

static const char *emit_branch(Relocator *relocator, const Instruction *branch)
{
    const ZydisDecodedInstruction *decoded = &branch->decoded;
    uint8_t opcode = decoded->opcode;
    if (instruction_is(branch, ZYDIS_MNEMONIC_JMP))
        EMIT(relocator, 0xe9);
    else if ((opcode & 0xf0) == (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70))
        EMIT(relocator, 0x0f, 0x80 | (opcode & 0x0f));
    else
        return "it begins with a jump that has no long form";
    emit_fixup(relocator, FIXUP_RELATIVE, branch->target);
    return NULL;
}

/* Branches between moved instructions stay in the trampoline. `places` has each one's offset there. */
static const char *link_moved_branches(Relocator *relocator, GArray *branch_fixups, const uint32_t *places,
                                       uint64_t start, uint64_t moved_end)
{
    for (unsigned i = branch_fixups->len; i-- > 0;) {
        unsigned index = g_array_index(branch_fixups, unsigned, i);
        Fixup fixup = g_array_index(relocator->fixups, Fixup, index);
        if ((uint64_t)fixup.target < start || (uint64_t)fixup.target >= moved_end)
            continue;
        uint32_t place = places[(uint64_t)fixup.target - start];
        if (!place)
            return "it branches into the middle of one of its first instructions";
        memcpy(relocator->code->data + fixup.offset, &(uint32_t){place - (fixup.offset + 4)}, 4);
        g_array_remove_index(relocator->fixups, index);
    }
    return NULL;
}

/* Moves the instructions from `start` until `*moved_end` is reached, and sets that to where they end. */
static const char *emit_moved(Relocator *relocator, const Code *code, uint64_t start, uint64_t end,
                              uint64_t *moved_end, Patch *patch)
{
    uint32_t places[LOOP_LIMIT + 2 * ZYDIS_MAX_INSTRUCTION_LENGTH] = {0};
    g_autoptr(GArray) branch_fixups = g_array_new(FALSE, FALSE, sizeof(unsigned));
    Instruction instruction = {.end = start};
    bool flows_on = true;
    while (instruction.end < *moved_end) {
        uint64_t at = instruction.end;
        if (!code_decode(code, at, &instruction))
            return "its first instructions cannot be decoded";
        if (at >= end) {
            if (flows_on || !is_padding(&instruction))
                return "it is shorter than the 5 bytes of a jump, with no padding after it";
            instruction.end = MIN(instruction.end, *moved_end);
            continue;
        }
        places[at - start] = relocator->code->len;
        const char *refusal = NULL;
        flows_on = !ends_flow(&instruction) && !instruction_is(&instruction, ZYDIS_MNEMONIC_CALL);
        if (instruction_is(&instruction, ZYDIS_MNEMONIC_CALL)) {
            refusal = instruction.end < *moved_end
                          ? "a call would return into the bytes that the patch replaces"
                          : emit_call(relocator, &instruction);
        } else if (instruction.is_branch) {
            g_array_append_val(branch_fixups, relocator->fixups->len);
            refusal = emit_branch(relocator, &instruction);
        } else {
            emit_copy(relocator, &instruction);
        }
        if (refusal)
            return refusal;
    }
    *moved_end = instruction.end;
    for (int i = 1; i < JUMP_SIZE; i++)
        patch->places[i - 1] = places[i] ? (uint8_t)(places[i] - patch->entry) : 0;
    if (flows_on) {
        EMIT(relocator, 0xe9);
        emit_fixup(relocator, FIXUP_RELATIVE, *moved_end);
    }
    return link_moved_branches(relocator, branch_fixups, places, start, *moved_end);
}

static void emit_entry(Relocator *relocator, EntryPoint entry_point)
{
    uint32_t entry = relocator->code->len;
    EMIT(relocator, SWITCH_ON, TRAMPOLINE_HEAD - 2);
    emit_indirect(relocator, OPCODE_PUSH_MODRM, entry + TRAMPOLINE_SITE - 8);
    emit_indirect(relocator, OPCODE_JMP_MODRM, entry_point * sizeof(uint64_t));
    EMIT(relocator, 0xcc, 0xcc);
    emit_fixup(relocator, FIXUP_CODE, entry + TRAMPOLINE_SITE + 8);
    emit(relocator, &(uint64_t){0}, 8);
}

static const char *build(Relocator *relocator, const Function *function, EntryPoint entry_point)
{
    Code code;
    uint64_t start = function->address;
    if (!code_find(relocator->file, start, &code))
        return "its symbol does not point at code";
    uint64_t end = function_end(relocator->file, function, &code), moved_end = start + JUMP_SIZE;
    if (MIN(function->next_symbol, module_file_start_after(relocator->file, start)) < moved_end ||
        moved_end > code.high)
        return "another function starts within the 5 bytes of a jump";
    if (is_inside_a_frame(relocator, start))
        return "it is a label inside another function's frame, and is not called";
    g_autoptr(GArray) branches = g_array_new(FALSE, FALSE, sizeof(Branch));
    const char *refusal = read_body(relocator, &code, start, end, branches);
    if (refusal)
        return refusal;

    /* A loop back to the entry would count as a call each time round, so it moves along. */
    FOR_EACH (const Branch, branch, branches) {
        if (branch->to > start && branch->to < start + JUMP_SIZE && branch->from >= branch->to)
            return "it has a branch back into the 5 bytes that the patch replaces";
        if (branch->to == start && branch->from < start + LOOP_LIMIT)
            moved_end = MAX(moved_end, branch->from + 1);
        else if (branch->to == start)
            return loops_to_entry;
    }
    bool moves_loop = moved_end > start + JUMP_SIZE;

    Patch patch = {.address = start, .entry = relocator->code->len};
    emit_entry(relocator, entry_point);
    if ((refusal = emit_moved(relocator, &code, start, end, &moved_end, &patch)))
        return moves_loop ? loops_to_entry : refusal;
    if (inbound_jumps_enter(relocator->file, &code,
                            (Entrance){start, moves_loop ? moved_end : start + JUMP_SIZE, end}))
        return moves_loop ? loops_to_entry : "other code branches into the 5 bytes that the patch replaces";
    patch.length = (uint8_t)MIN(moved_end - start, sizeof patch.original);
    memcpy(patch.original, code.bytes + (start - code.low), patch.length);
    g_array_append_val(relocator->patches, patch);
    return NULL;
}

const char *relocate(Relocator *relocator, const Function *function, EntryPoint entry)
{
    while (relocator->code->len % TRAMPOLINE_ALIGNMENT)
        EMIT(relocator, 0xcc);
    unsigned code_size = relocator->code->len, fixup_count = relocator->fixups->len;
    const char *refusal = build(relocator, function, entry);
    if (refusal) {
        g_byte_array_set_size(relocator->code, code_size);
        g_array_set_size(relocator->fixups, fixup_count);
    }
    return refusal;
}

void relocator_init(Relocator *relocator, const ModuleFile *file)
{
    *relocator = (Relocator){
        .file = file,
        .patches = g_array_new(FALSE, FALSE, sizeof(Patch)),
        .fixups = g_array_new(FALSE, FALSE, sizeof(Fixup)),
        .code = g_byte_array_new(),
        .unwind_rules = dwarf_getcfi_elf(file->elf),
    };
    emit(relocator, (const uint64_t[ENTRY_POINTS]){0}, ENTRY_POINTS * sizeof(uint64_t));
}

void relocator_clear(Relocator *relocator)
{
    g_array_unref(relocator->patches);
    g_array_unref(relocator->fixups);
    g_byte_array_unref(relocator->code);
    g_clear_pointer(&relocator->caller_readers, g_array_unref);
    dwarf_cfi_end(relocator->unwind_rules);
}
