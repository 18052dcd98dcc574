cmake_minimum_required(VERSION 3.22)
project(PrimitivesProvider LANGUAGES C)

find_package(PortML 0.1 REQUIRED)
portml_add_provider(primitives kernels.c provider.c)
target_link_libraries(portml_primitives PRIVATE PortML::compiler)
