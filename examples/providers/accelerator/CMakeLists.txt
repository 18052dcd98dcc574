cmake_minimum_required(VERSION 3.22)
project(AcceleratorProvider LANGUAGES C)

find_package(PortML 0.1 REQUIRED)
find_package(Threads REQUIRED)
portml_add_provider(accelerator kernels.c program.c provider.c queue.c)
target_link_libraries(portml_accelerator PRIVATE Threads::Threads m)
