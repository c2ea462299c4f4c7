#include "plan/code.h"

bool code_find(const ModuleFile *file, uint64_t address, Code *code)
{
    const uint8_t *bytes = module_file_code(file, address, &code->low, &code->high);
    code->bytes = bytes ? bytes - (address - code->low) : NULL;
    return bytes != NULL;
}

bool code_decode(const Code *code, uint64_t address, Instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    ZydisDecodedInstruction *decoded = &instruction->decoded;
    if (address < code->low || address >= code->high)
        return false;
    instruction->bytes = code->bytes + (address - code->low);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, NULL, instruction->bytes, code->high - address, decoded)))
        return false;
    instruction->address = address;
    instruction->end = address + decoded->length;
    instruction->is_branch = decoded->raw.imm[0].is_relative;
    instruction->is_rip_relative = (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
                                   decoded->raw.modrm.mod == 0 && decoded->raw.modrm.rm == 5 &&
                                   decoded->raw.disp.size == 32;
    instruction->target = instruction->end + (uint64_t)(instruction->is_branch ? decoded->raw.imm[0].value.s
                                                                               : decoded->raw.disp.value);
    return true;
}

GHashTable *code_find_addresses(const ModuleFile *file, uint64_t address, uint64_t size)
{
    GHashTable *addresses = g_hash_table_new(NULL, NULL);
    Code code;
    Instruction instruction = {.end = address};
    while (code_find(file, address, &code) && instruction.end - address < size &&
           code_decode(&code, instruction.end, &instruction)) {
        if (instruction_is(&instruction, ZYDIS_MNEMONIC_LEA) && instruction.is_rip_relative)
            g_hash_table_add(addresses, GSIZE_TO_POINTER(instruction.target));
        else if (instruction_is(&instruction, ZYDIS_MNEMONIC_MOV) &&
                 instruction.decoded.raw.imm[0].size >= 32)
            g_hash_table_add(addresses, GSIZE_TO_POINTER(instruction.decoded.raw.imm[0].value.u));
    }
    return addresses;
}
