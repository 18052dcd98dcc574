if(TARGET portml_cpu)
  portml_add_test(cpu_shortcuts SOURCES shortcuts.c LIBRARIES portml m)
  add_dependencies(test_cpu_shortcuts portml_cpu)
endif()
