find_package(OpenCL 1.2 QUIET)
if(NOT OpenCL_FOUND)
  portml_leave_out("the OpenCL provider" "scripts/setup-drivers installs the headers and the loader")
  return()
endif()

portml_add_provider(opencl capabilities.c commands.c devices.c errors.c memory.c programs.c
  provider.c)
target_link_libraries(portml_opencl PRIVATE portml_gpu OpenCL::OpenCL)
