pkg_check_modules(LIBS REQUIRED IMPORTED_TARGET
  glib-2.0
  libcjson
  libdw
  libelf
  yajl
  zlib
)
find_path(LIBUNWIND_HEADERS libunwind-x86_64.h REQUIRED) # the library is loaded at run time
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)

# Everything but main(), so that the unit tests and fuzzers can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(collector STATIC ${sources})
file(GLOB assets CONFIGURE_DEPENDS */assets/* */*/assets/*)
embed_assets(collector ${assets})
target_include_directories(collector PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(collector PUBLIC PkgConfig::LIBS ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY} dl m pthread)

# Where `mip` finds its companions once installed.
file(RELATIVE_PATH bin_to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH bin_to_demo ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/mip)
target_compile_definitions(collector PRIVATE
  MIP_BIN_TO_LIBRARY="${bin_to_library}" MIP_BIN_TO_DEMO="${bin_to_demo}")

if(MIP_SANITIZE OR MIP_FUZZ)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(collector PUBLIC ${sanitize} $<$<BOOL:${MIP_FUZZ}>:-fsanitize=fuzzer-no-link>)
  target_link_options(collector PUBLIC ${sanitize})
endif()

add_executable(mip main.c)
target_link_options(mip PRIVATE -Wl,--export-dynamic-symbol=mip_is_the_program)
target_link_libraries(mip PRIVATE collector)
install(TARGETS mip)

# install_printed(FILE ARGUMENT...) installs what `mip ARGUMENT...` prints, as share/FILE.
function(install_printed file)
  get_filename_component(folder ${file} DIRECTORY)
  string(MAKE_C_IDENTIFIER ${file} target)
  set(made ${PROJECT_BINARY_DIR}/share/${file})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${made} COMMAND mip ${ARGN} > ${made} DEPENDS mip)
  add_custom_target(${target} ALL DEPENDS ${made})
  install(FILES ${made} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()
if(NOT MIP_SANITIZE AND NOT MIP_SANITIZE_THREADS AND NOT MIP_FUZZ)
  install_printed(man/man1/mip.1 manual)
  install_printed(bash-completion/completions/mip completion bash)
  install_printed(zsh/site-functions/_mip completion zsh)
  install_printed(fish/vendor_completions.d/mip.fish completion fish)
endif()

if(MIP_SANITIZE_THREADS)
  target_compile_options(collector PUBLIC -fsanitize=thread -O1 -fno-omit-frame-pointer)
  target_link_options(collector PUBLIC -fsanitize=thread)
  set(annotations ${PROJECT_SOURCE_DIR}/tests/threads/glib_annotations.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${annotations})
  file(READ ${annotations} text)
  string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([a-z0-9_]+" wrapped "${text}")
  list(TRANSFORM wrapped REPLACE ".*\\(" "-Wl,--wrap=")
  target_sources(mip PRIVATE ${annotations})
  target_link_options(mip PRIVATE ${wrapped})
endif()
