cmake_minimum_required(VERSION 3.22)
project(PortML VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "DirectML's programming model as a portable C library")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(BuildSettings)
include(Parts)
include(PortMLProvider)
include(Tools)

find_package(PkgConfig REQUIRED)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

if(PORTML_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX) # for portml.hpp's test and example
endif()

add_subdirectory(abi)
add_subdirectory(base)
add_subdirectory(core)
add_subdirectory(providers/common)
add_subdirectory(conformance)
portml_add_parts(providers/cpu providers/gpu frontends/onnx bench)
if(TARGET portml_gpu)
  portml_add_parts(providers/vulkan providers/opencl providers/d3d12)
endif()
if(TARGET portml_onnx)
  portml_add_parts(frontends/cli frontends/python frontends/onnxruntime examples)
endif()
include(Packaging)

if(PORTML_BUILD_TESTS AND CMAKE_CROSSCOMPILING)
  add_subdirectory(tests/cross)
elseif(PORTML_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
