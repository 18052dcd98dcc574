cmake_minimum_required(VERSION 3.22)
project(OneDnnProvider LANGUAGES C)

find_package(PortML 0.1 REQUIRED)
find_path(DNNL_INCLUDE_DIR dnnl.h REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

portml_add_provider(onednn describe.c provider.c)
target_include_directories(portml_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(portml_onednn PRIVATE ${DNNL_LIBRARY})
# oneDNN's OpenMP threads cannot be stopped, so the code that they run must stay loaded.
target_link_options(portml_onednn PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
