add_executable(classify_digits classify.c)
target_link_libraries(classify_digits PRIVATE PortML::onnx)
