if(TARGET portml_opencl)
  find_package(OpenCL REQUIRED)
  portml_add_test(opencl_interop SOURCES test_opencl.c LIBRARIES PortML::portml OpenCL::OpenCL)
endif()
if(TARGET portml_d3d12 AND UNIX)
  portml_add_test(d3d12_interop SOURCES test_d3d12.c
    LIBRARIES PortML::portml portml_d3d12_headers ${CMAKE_DL_LIBS})
endif()
