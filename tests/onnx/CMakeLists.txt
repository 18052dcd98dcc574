if(NOT TARGET portml_onnx)
  return()
endif()
portml_add_test(onnx_model SOURCES test_model.c LIBRARIES portml_onnx)
target_compile_definitions(test_onnx_model PRIVATE
  DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")

execute_process(COMMAND python3 -c "import onnx; print(onnx.__path__[0], end='')"
  OUTPUT_VARIABLE onnx_package ERROR_QUIET)
if(onnx_package)
  portml_add_test(onnx_nodes SOURCES test_nodes.c LIBRARIES portml_onnx)
  target_compile_definitions(test_onnx_nodes PRIVATE CASES="${onnx_package}/backend/test/data/node")
else()
  portml_leave_out("ONNX's node tests" "Python has no onnx package")
endif()
