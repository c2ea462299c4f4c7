/* Plans every function of a small program, after each three bytes of input have changed one byte of its
 * file. The library trusts a plan, so whatever comes out must stay within its own bounds. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan/module_plan.h"

static void check_bounds(const ModuleFile *file, const GByteArray *image)
{
    const Plan *plan = (const Plan *)image->data;
    const Patch *patches = (const Patch *)(plan + 1);
    const Fixup *fixups = (const Fixup *)(patches + plan->patch_count);
    g_assert_true((const uint8_t *)(fixups + plan->fixup_count) + plan->code_size ==
                  image->data + image->len);
    for (uint32_t i = 0; i < plan->patch_count; i++) {
        uint64_t low, high;
        const uint8_t *code = module_file_code(file, patches[i].address, &low, &high);
        g_assert_true(code && patches[i].length >= JUMP_SIZE &&
                      patches[i].address + patches[i].length <= high);
        g_assert_true(memcmp(code, patches[i].original, patches[i].length) == 0);
        g_assert_true(i == 0 || patches[i - 1].address + JUMP_SIZE <= patches[i].address);
        g_assert_cmpuint(patches[i].entry, <, plan->code_size);
    }
    for (uint32_t i = 0; i < plan->fixup_count; i++)
        g_assert_cmpuint(fixups[i].offset + (fixups[i].kind == FIXUP_RELATIVE ? 4 : 8), <=, plan->code_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *bytes = NULL;
    size_t length;
    g_assert_true(g_file_get_contents(SAMPLE_PROGRAM, &bytes, &length, NULL));
    for (size_t at = 0; at + 3 <= size; at += 3)
        bytes[(size_t)(data[at] << 8 | data[at + 1]) % length] = (char)data[at + 2];
    int fd = memfd_create("module", 0);
    g_assert_true(write(fd, bytes, length) == (ssize_t)length);

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(ModuleFile) file = module_file_open(path, NULL);
    g_autoptr(Selection) selection = selection_parse("*");
    g_autoptr(ModulePlan) plan = file ? module_plan_make(file, "module", selection, NULL, NULL, NULL) : NULL;
    if (plan && plan->image)
        check_bounds(file, plan->image);
    close(fd);
    return 0;
}
