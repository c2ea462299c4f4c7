add_executable(mip-demo demo.c)
# As in a program of many files, its functions stay whole; and they keep their names if it is stripped.
target_compile_options(mip-demo PRIVATE -fno-inline)
set_target_properties(mip-demo PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(mip-demo PRIVATE m)
install(TARGETS mip-demo DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/mip)
