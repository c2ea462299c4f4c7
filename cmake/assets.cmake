# embed_assets(TARGET FILE...) links each file into TARGET as a NUL-terminated array named after it:
# report.css becomes `extern const char asset_report_css[]`.
function(embed_assets target)
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME)
    string(MAKE_C_IDENTIFIER "asset_${name}" symbol)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.S)
    file(CONFIGURE OUTPUT ${source} CONTENT
".section .rodata
.globl ${symbol}
.hidden ${symbol}
${symbol}:
.incbin \"${file}\"
.byte 0
.section .note.GNU-stack,\"\",@progbits
")
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
    target_sources(${target} PRIVATE ${source})
  endforeach()
endfunction()
