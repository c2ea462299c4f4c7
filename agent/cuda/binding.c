#include "cuda/binding.h"

#include <stdatomic.h>
#include <string.h>

#include "cuda/records.h"

extern char cuda_wrappers[];

Binding bindings[BINDING_LIMIT];
static _Atomic unsigned binding_count;

static Binding *find(const DriverFunction *function, bool is_per_thread, const void *target, bool is_lazy)
{
    for (Binding *known = bindings; known < bindings + binding_count && known < bindings + BINDING_LIMIT;
         known++)
        if (known->function == function && known->is_per_thread == is_per_thread &&
            target == (is_lazy ? known->lazy_target : known->real))
            return known;
    return NULL;
}

void *binding_wrap(const DriverFunction *function, bool is_per_thread, void *target, bool is_lazy,
                   uint8_t method)
{
    if (!target || (uintptr_t)target - (uintptr_t)cuda_wrappers < (uintptr_t)BINDING_LIMIT * WRAPPER_SIZE)
        return target;
    Binding *binding = find(function, is_per_thread, target, is_lazy);
    if (!binding) {
        unsigned index = binding_count++;
        if (index >= BINDING_LIMIT) {
            record_notice(NOTICE_NOT_REDIRECTED, 0);
            return target;
        }
        binding = &bindings[index];
        binding->is_per_thread = is_per_thread;
        binding->lazy_target = is_lazy ? target : NULL;
        binding->real = is_lazy ? NULL : target;
        binding->function = function;
    }
    binding->methods |= method;
    return cuda_wrappers + (binding - bindings) * WRAPPER_SIZE;
}

void binding_symbol(const Binding *binding, char symbol[SYMBOL_LIMIT])
{
    const DriverFunction *function = binding->function;
    stpcpy(stpcpy(stpcpy(symbol, function->name), function->suffix),
           binding->is_per_thread ? function_per_thread_suffix(function) : "");
}
