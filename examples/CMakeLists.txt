add_subdirectory(digits)
if(TARGET portml_vulkan)
  add_subdirectory(vulkan)
endif()

foreach(example first_graph explicit_dispatch)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE PortML::portml)
endforeach()
