/* Sees the program's calls to the CUDA driver, by handing it a wrapper wherever it obtains a function.
 * The driver's code is left as it is, and no name of the driver's is exported. */
#pragma once

/* Offers the library to NVTX, unless another tool has been named. */
void cuda_setup(void);

/* Redirects the bindings of modules that link to the driver. Cheap when no module is new. It may wait for
 * the loader, so the lock of session/request.h must not be held. */
void cuda_notice_modules(void);

/* The function that should answer dlsym for this name: `real_dlsym` itself, unless it is one to wrap. */
void *cuda_route_dlsym(const void *handle, const char *name, void *real_dlsym);

/* A module that is opened with RTLD_DEEPBIND calls libc's dlsym directly, and so gets no wrappers from it. */
void cuda_notice_deep_binding(const char *path);
