# find_package(PortML) gives the targets PortML::portml, PortML::onnx, PortML::abi (the headers
# alone) and PortML::compiler (for providers), and the function portml_add_provider.
include(${CMAKE_CURRENT_LIST_DIR}/PortMLTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/PortMLProvider.cmake)
