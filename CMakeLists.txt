cmake_minimum_required(VERSION 3.22)
project(PortML VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "DirectML's programming model as a portable C library")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(BuildSettings)
include(InTreeProvider)

add_subdirectory(abi)
add_subdirectory(base)
foreach(folder core providers/common providers/cpu providers/gpu providers/vulkan
    providers/opencl providers/d3d12 conformance frontends/onnx frontends/cli
    frontends/python frontends/onnxruntime examples bench)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt AND NOT folder IN_LIST PORTML_SKIP)
    add_subdirectory(${folder})
  endif()
endforeach()

if(TARGET portml)
  include(Packaging)
endif()

if(PORTML_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
