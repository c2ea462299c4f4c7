/* A binding is one of the driver's entry points together with the wrapper that stands for it. They last
 * for good, and one address always gets the same wrapper, so that pointers still compare equal. */
#pragma once

#define BINDING_LIMIT 2048
#define WRAPPER_SIZE 16

#ifndef __ASSEMBLER__
#include "cuda/functions.h"

typedef struct {
    const DriverFunction *_Atomic function;
    void *_Atomic real;      /* NULL until the first call, for a slot that is bound lazily */
    const char *lazy_target; /* what that slot held: code of its module, which enters the loader */
    bool is_per_thread;
    _Atomic uint8_t methods;
    _Atomic uint32_t label, symbol; /* sites, from the first call on */
} Binding;

extern Binding bindings[BINDING_LIMIT];

/* The wrapper for `target`; or `target` itself, if it is one already or there is no room. Takes no lock. */
void *binding_wrap(const DriverFunction *function, bool is_per_thread, void *target, bool is_lazy,
                   uint8_t method);

enum { SYMBOL_LIMIT = 64 };
void binding_symbol(const Binding *binding, char symbol[SYMBOL_LIMIT]);
#endif
