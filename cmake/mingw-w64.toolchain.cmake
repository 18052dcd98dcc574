# Cross-builds for 64-bit Windows. scripts/setup-cross provides the compiler, the libraries and Wine.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(triplet x86_64-w64-mingw32)
set(CMAKE_C_COMPILER ${triplet}-gcc-posix)
set(CMAKE_CROSSCOMPILING_EMULATOR ${CMAKE_CURRENT_LIST_DIR}/../scripts/wine)
include(${CMAKE_CURRENT_LIST_DIR}/CrossRoots.cmake)
