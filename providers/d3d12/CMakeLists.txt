find_path(DIRECTX_INCLUDE_DIR directx/d3d12.h)
if(NOT DIRECTX_INCLUDE_DIR)
  portml_leave_out("the Direct3D 12 provider" "scripts/setup-drivers installs DirectX-Headers")
  return()
endif()

portml_add_provider(d3d12 commands.c devices.c errors.c memory.c pipelines.c provider.c timers.c)
target_link_libraries(portml_d3d12 PRIVATE portml_gpu portml_d3d12_headers ${CMAKE_DL_LIBS})

# What a program needs in order to include api.h.
add_library(portml_d3d12_headers INTERFACE)
target_include_directories(portml_d3d12_headers SYSTEM INTERFACE ${DIRECTX_INCLUDE_DIR}/directx)

if(WIN32)
  target_sources(portml_d3d12 PRIVATE windows/runtime.c)
  # mingw-w64 has what the headers need, under an older version number.
  target_compile_definitions(portml_d3d12_headers INTERFACE __REQUIRED_RPCNDR_H_VERSION__=475)
else()
  target_sources(portml_d3d12 PRIVATE posix/runtime.c)
  target_include_directories(portml_d3d12_headers SYSTEM INTERFACE ${DIRECTX_INCLUDE_DIR}/wsl/stubs)
endif()
