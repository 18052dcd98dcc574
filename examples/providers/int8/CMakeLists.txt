cmake_minimum_required(VERSION 3.22)
project(Int8Provider LANGUAGES C)

find_package(PortML 0.1 REQUIRED)
portml_add_provider(int8 int8.c)
target_link_libraries(portml_int8 PRIVATE m)
