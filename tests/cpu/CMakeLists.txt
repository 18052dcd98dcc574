portml_add_test(cpu_pool SOURCES test_pool.c LIBRARIES portml_cpu_pool)
portml_add_test(cpu_provider SOURCES test_provider.c LIBRARIES PortML::portml)
add_dependencies(test_cpu_provider portml_cpu_manifest)
