#include "cuda/call.h"

#include <string.h>

#include "cuda/capture.h"
#include "cuda/kernel_names.h"
#include "cuda/lookup.h"
#include "cuda/records.h"
#include "ring/names.h"
#include "ring/ring.h"

enum { REGISTER_ARGUMENTS = 6 };

/* Set inside a wrapper too: one of the driver's functions may be built on another. */
static __thread bool is_inside;
static _Atomic uint32_t call_count;

bool call_set_own(bool is_own)
{
    bool before = is_inside;
    is_inside = is_own;
    return before;
}

int call_real(const Call *call)
{
    typedef uintptr_t Word;
    int (*real)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) = call->binding->real;
    const Word *a = call->arguments;
    return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

static void name_binding(Binding *binding)
{
    char symbol[SYMBOL_LIMIT];
    binding_symbol(binding, symbol);
    binding->symbol = names_intern(NAME_MARK, symbol, strlen(symbol));
    binding->label = names_intern(NAME_MARK, binding->function->name, strlen(binding->function->name));
}

static void begin_record(Call *call)
{
    if (!call->binding->label)
        name_binding(call->binding);
    GpuCall *record = &call->record;
    record->id = ++call_count;
    record->symbol = call->binding->symbol;
    record->action = (uint8_t)call->function->role;
    record->methods = call->binding->methods;
    arguments_read_before(call);
    if (capture_is_open() && capture_takes((Handle)record->stream))
        record->flags |= CALL_CAPTURED;
}

static int call_as_stage(const Call *call)
{
    ring_open_stage(EVENT_BEGIN, call->binding->label, 0);
    int result = call_real(call);
    if (result)
        ring_note(EVENT_FAIL, 0);
    ring_close_stage(EVENT_GPU_RETURN, call->binding->label, 0);
    return result;
}

static int call_and_record(Call *call)
{
    begin_record(call);
    int result = call->function->role < ACTION_RECORD_EVENT ? call_as_stage(call) : call_real(call);
    if (result)
        call->record.flags |= CALL_FAILED;
    else if (!(call->record.flags & CALL_CAPTURED))
        arguments_read_after(call);
    if (!lane_is_dropping(thread_self()->lanes))
        record_write(GPU_CALL, &call->record);
    return result;
}

static int dispatch(Call *call)
{
    int result;
    switch (call->function->role) {
    case ROLE_RESOLVE:
        return lookup_resolve(call);
    case ROLE_NAME_KERNEL:
        if (!(result = call_real(call)))
            kernel_names_learn(call);
        return result;
    case ROLE_BEGIN_CAPTURE:
        return capture_begin(call);
    case ROLE_END_CAPTURE:
        arguments_read_before(call);
        return capture_end(call);
    case ROLE_UNLOAD:
    case ROLE_END_CONTEXT:
        result = call_real(call);
        kernel_names_expire();
        return result;
    default:
        return call->function->role < ACTIONS ? call_and_record(call) : call_real(call);
    }
}

/* From wrappers.S. */
int cuda_enter(unsigned index, const uintptr_t *registers, const uintptr_t *stack)
{
    Call call = {.binding = &bindings[index], .function = bindings[index].function};
    for (unsigned i = 0; call.function->arguments[i]; i++)
        call.arguments[i] = i < REGISTER_ARGUMENTS ? registers[i] : stack[i - REGISTER_ARGUMENTS];
    if (!call.binding->real)
        call.binding->real = lookup_lazy(call.binding);
    if (is_inside)
        return call_real(&call);
    is_inside = true;
    int result = dispatch(&call);
    is_inside = false;
    return result;
}
