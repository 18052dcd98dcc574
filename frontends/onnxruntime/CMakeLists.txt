# Only the headers are needed: ONNX Runtime hands the plugin its functions.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  HINTS ${PORTML_TOOLS}/onnxruntime/include $ENV{CONDA_PREFIX}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  portml_leave_out("the ONNX Runtime plugin" "see docs/onnxruntime.md for its headers")
  return()
endif()

add_library(portml_onnxruntime MODULE
  ahead.c bundle.c claim.c context.c describe.c encode.c factory.c partition.c provider.c resident.c
  schemas.c termination.c ${PORTML_PLATFORM}/path.c)
target_include_directories(portml_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(portml_onnxruntime PRIVATE
  portml_onnx_files portml_onnx_mapping Threads::Threads)
set_target_properties(portml_onnxruntime PROPERTIES OUTPUT_NAME portml-onnxruntime)
if(NOT WIN32)
  target_link_options(portml_onnxruntime PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()
install(TARGETS portml_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT onnxruntime)
