# link_as_on_old_glibc(TARGET) lets a library that is built on a new glibc load on 2.28.
#
# glibc 2.32 and 2.34 moved these functions into libc.so.6 under a new version, which a plain link would
# require. Asking libc.so.6 for their old version is not enough: an old loader insists on finding a symbol in
# the file that the link named. So TARGET is linked to empty stand-ins for the old files. Those files still
# exist, and a newer loader looks past them.
set(moved_from_libdl.so.2
  "GLIBC_2.2.5 dladdr dlclose dlerror dlopen dlsym dlvsym"
  "GLIBC_2.3.3 dladdr1 dlinfo"
  "GLIBC_2.3.4 dlmopen")
set(moved_from_libpthread.so.0
  "GLIBC_2.2.5 pthread_attr_getstack pthread_create pthread_detach pthread_getattr_np pthread_getcpuclockid \
pthread_getspecific pthread_join pthread_key_create pthread_key_delete pthread_mutex_timedlock \
pthread_mutex_trylock pthread_once pthread_setspecific pthread_sigmask")
set(moved_from_librt.so.1 "GLIBC_2.3.3 timer_create timer_delete timer_settime")

function(add_stand_in file folder)
  foreach(row IN LISTS moved_from_${file})
    separate_arguments(functions UNIX_COMMAND ${row})
    list(POP_FRONT functions version)
    string(APPEND versions "${version} { global: ${functions}; };\n")
    foreach(function IN LISTS functions)
      string(APPEND source "void ${function}(void) {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${folder}/${file}.c CONTENT "${source}")
  file(CONFIGURE OUTPUT ${folder}/${file}.map CONTENT "${versions}")
  add_library(old-${file} SHARED ${folder}/${file}.c)
  set_target_properties(old-${file} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} NO_SONAME ON)
  target_compile_options(old-${file} PRIVATE -fno-builtin)
  target_link_options(old-${file} PRIVATE -nostdlib -Wl,-soname,${file},--version-script=${folder}/${file}.map)
endfunction()

function(link_as_on_old_glibc target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/old-glibc)
  foreach(file libdl.so.2 libpthread.so.0 librt.so.1)
    add_stand_in(${file} ${folder})
    # By file and not by target, which would put their folder on the run path.
    target_link_libraries(${target} PRIVATE -Wl,${folder}/libold-${file}.so)
    add_dependencies(${target} old-${file})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${folder}/libold-${file}.so)
  endforeach()
endfunction()
