#include "cuda/driver.h"

#include <dlfcn.h>

#include "cuda/lookup.h"
#include "cuda/nvtx.h"
#include "cuda/records.h"
#include "session/session.h"

static Driver real;
static _Atomic uintptr_t loaded_in; /* the epoch of the process that filled it in */

/* Threads that race here store the same values; a lock could deadlock with the loader's. The handle is
 * kept, so that the driver stays loaded. */
static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOLOAD | RTLD_LAZY);
    library = library ? library : dlopen("libcuda.so", RTLD_NOLOAD | RTLD_LAZY);
#define LOOK_UP(name, symbol, ...) real.name = library ? lookup_unwrapped(library, #symbol) : NULL;
    DRIVER_CALLS(LOOK_UP)
    real.can_time = real.current_device && real.push_context && real.pop_context && real.version &&
                    real.stream_context && real.is_capturing && real.exchange_capture_mode &&
                    real.create_event && real.destroy_event && real.record_event && real.query_event &&
                    real.elapsed_ms;
    if (nvtx_is_taken())
        record_notice(NOTICE_NVTX_TAKEN, 0);
    if (!real.can_time && session.welcome->cuda != CUDA_API)
        record_notice(NOTICE_NO_DRIVER, 0);
    dlerror();
    session_block();
    loaded_in = this_process.epoch;
}

const Driver *driver(void)
{
    static const Driver none;
    if (!loaded_in)
        load();
    return loaded_in == this_process.epoch ? &real : &none;
}
