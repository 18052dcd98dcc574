add_executable(bench_core core.c)
target_link_libraries(bench_core PRIVATE portml portml_base)
