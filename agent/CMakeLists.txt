if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "libmip.so patches x86-64 code; ${CMAKE_SYSTEM_PROCESSOR} is not supported")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/wait.c)
add_library(libmip SHARED ${sources})
set_target_properties(libmip PROPERTIES
  OUTPUT_NAME mip
  C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(libmip PRIVATE . ${PROJECT_SOURCE_DIR}/include)

file(GLOB python_assets CONFIGURE_DEPENDS python/assets/*.py)
embed_assets(libmip ${python_assets})
list(TRANSFORM python_assets REPLACE ".*/(.*)\\.py" "X(\\1)")
list(JOIN python_assets " " python_assets)
file(CONFIGURE OUTPUT python_assets.h CONTENT "#define PYTHON_ASSETS(X) ${python_assets}\n")
target_include_directories(libmip PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# For hook/interest.c: of each native entry's @module in the presets, the first part that has no wildcard.
set(presets ${PROJECT_SOURCE_DIR}/collector/plan/assets/presets.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
file(READ ${presets} entries)
string(REGEX REPLACE "\n(#|[^\n@]*py:)[^\n]*" "" entries "\n${entries}")
string(REGEX MATCHALL "@[^ ;\n]+" modules "${entries}")
list(TRANSFORM modules REPLACE "^@(lib\\*|\\*)?([^*]+).*" "\"\\2\"")
list(REMOVE_DUPLICATES modules)
list(JOIN modules ", " modules)
file(CONFIGURE OUTPUT preset_modules.h CONTENT "#define PRESET_MODULES ${modules}\n")

file(RELATIVE_PATH library_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
file(RELATIVE_PATH library_to_libexec ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/mip)
target_compile_definitions(libmip PRIVATE
  MIP_LIBRARY_TO_BIN="${library_to_bin}" MIP_LIBRARY_TO_LIBEXEC="${library_to_libexec}")
target_compile_options(libmip PRIVATE -fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE)

# What a hook can reach runs between a caller and its function, with their vector registers live.
file(GLOB_RECURSE on_the_call_path CONFIGURE_DEPENDS base/*.c hook/*.c ring/*.c session/*.c)
set_source_files_properties(${on_the_call_path} PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
set_property(SOURCE base/string.c APPEND PROPERTY COMPILE_OPTIONS -ffreestanding)

# now: lazy binding would enter the loader from a hook. nodelete: patched code jumps here for good.
# Bsymbolic: the library's calls to its own exports stay its own.
target_link_options(libmip PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  -Wl,-z,now,-z,relro,-z,nodelete,-z,defs,-Bsymbolic,--as-needed)
include(${PROJECT_SOURCE_DIR}/cmake/old_glibc.cmake)
link_as_on_old_glibc(libmip)

add_executable(mip-wait wait.c base/string.c)
target_include_directories(mip-wait PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_options(mip-wait PRIVATE -fno-stack-protector -U_FORTIFY_SOURCE)
target_link_options(mip-wait PRIVATE -nostdlib -static)

install(TARGETS mip-wait DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/mip)
install(TARGETS libmip)
install(FILES ${PROJECT_SOURCE_DIR}/include/mip.h TYPE INCLUDE)
if(NOT SKBUILD)
  # The loader finds a bare `libmip.so` through its cache.
  install(CODE [[
    if(NOT DEFINED ENV{DESTDIR})
      execute_process(COMMAND /sbin/ldconfig ERROR_QUIET)
    endif()
  ]])
endif()
