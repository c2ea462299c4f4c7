#include "plan/unhookable.h"

#include <string.h>

const char *const functions_that_read_their_caller[] = {"dlopen", "dlmopen",         "dlsym",
                                                        "dlvsym", "dl_iterate_phdr", NULL};

/* Names are compared without their leading underscores; a * at the end matches any rest. */
static const struct {
    const char *names, *reason;
} rules[] = {
    {"setjmp sigsetjmp savectx getcontext vfork libc_vfork", "it returns twice"},
    {"longjmp siglongjmp longjmp_chk longjmp_cancel libc_longjmp libc_siglongjmp setcontext swapcontext "
     "start_context clone clone3 morestack* jump_fcontext ontop_fcontext",
     "it switches stacks"},
    {"dlopen dlmopen dlsym dlvsym dl_iterate_phdr libc_dlopen_mode dl_sym dl_vsym mcount fentry__ backtrace",
     "it acts on the address of its caller, which a hook would change"},
    {"Unwind_* unw_* ULx86_64_* Ux86_64_* uw_* gxx_personality* gcc_personality*",
     "it is part of the stack unwinder"},
    {"pthread_setspecific pthread_getcpuclockid", "mip itself calls it as a thread starts to record"},
    {"restore_rt sigreturn dl_runtime_* dl_tlsdesc_* tls_get_addr x86.get_pc_thunk* x86_indirect_thunk* "
     "x86_return_thunk llvm_retpoline* rust_probestack chkstk*",
     "it is not called in the usual way"},
};

static bool is_listed(const char *names, const char *name)
{
    size_t name_length = strcspn(name, "@");
    for (size_t length; *names; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        bool is_prefix = names[length - 1] == '*';
        if ((is_prefix || length == name_length) && strncmp(names, name, length - is_prefix) == 0)
            return true;
    }
    return false;
}

/* In V8's namespace, or with one of its types for a parameter, as its callbacks have. */
static bool is_of_v8(const char *symbol)
{
    return strstr(symbol, "N2v8") || strstr(symbol, "NK2v8") || g_str_has_prefix(symbol, "Builtins_");
}

const char *unhookable_name(const char *symbol)
{
    if (strcmp(symbol, "_start") == 0 || strcmp(symbol, "_init") == 0)
        return "it runs as the module starts, before hooks are in place";
    if (is_of_v8(symbol))
        return "it is part of V8, or V8 calls it directly, and V8 stops at a return address that it does not "
               "know";
    for (size_t i = 0; !g_str_has_prefix(symbol, "_Z") && i < G_N_ELEMENTS(rules); i++)
        if (is_listed(rules[i].names, symbol + strspn(symbol, "_")))
            return rules[i].reason;
    return NULL;
}

const char *unhookable_module(const ModuleFile *file)
{
    if (file->is_go)
        return "it is in a Go module: Go moves its stacks, and stops at a return address that it does not "
               "know";
    if (is_listed("libjvm.so libcoreclr.so libmonosgen*", file->name))
        return "it is part of a virtual machine, which finds its frames by their return addresses";
    if (g_str_has_prefix(file->name, "ld-linux") || g_pattern_match_simple("ld-2.*.so", file->name))
        return "it is part of the dynamic loader";
    if (g_str_has_prefix(file->name, "libcuda.so"))
        return "the CUDA driver's code is left as it is; its launches, syncs and copies are recorded anyway";
    return NULL;
}
