if(NOT TARGET portml_onnx)
  return()
endif()
portml_add_test(onnx_model SOURCES test_model.c LIBRARIES portml_onnx)
target_compile_definitions(test_onnx_model PRIVATE
  DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")

execute_process(COMMAND python3 -c "import onnx, sys; print(sys.executable, end='')"
  OUTPUT_VARIABLE python_with_onnx ERROR_QUIET)
if(python_with_onnx)
  foreach(model cache scaling)
    set(${model} ${CMAKE_CURRENT_BINARY_DIR}/${model}.onnx)
    add_custom_command(OUTPUT ${${model}} DEPENDS ${model}.onnxtxt VERBATIM
      COMMAND ${python_with_onnx} -W ignore -c "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])"
        ${CMAKE_CURRENT_SOURCE_DIR}/${model}.onnxtxt ${${model}})
  endforeach()
  portml_add_test(onnx_runs SOURCES test_runs.c ${cache} LIBRARIES portml_onnx Threads::Threads)
  target_compile_definitions(test_onnx_runs PRIVATE CACHE="${cache}")
  portml_add_test(onnx_sessions SOURCES test_sessions.c ${scaling} LIBRARIES portml_onnx)
  target_compile_definitions(test_onnx_sessions PRIVATE SCALING="${scaling}")

  set(cases ${CMAKE_CURRENT_BINARY_DIR}/node_cases)
  add_test(NAME onnx_node_cases
    COMMAND ${python_with_onnx} ${CMAKE_CURRENT_SOURCE_DIR}/node_cases.py ${cases})
  portml_add_test(onnx_nodes SOURCES test_nodes.c LIBRARIES portml_onnx)
  target_compile_definitions(test_onnx_nodes PRIVATE CASES="${cases}")
  set_tests_properties(onnx_node_cases PROPERTIES FIXTURES_SETUP node_cases)
  set_tests_properties(onnx_nodes PROPERTIES FIXTURES_REQUIRED node_cases)
else()
  portml_leave_out("ONNX's node tests and the tests of runs" "Python has no onnx package")
endif()
