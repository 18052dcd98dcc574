# find_package(PortML) gives the targets PortML::portml, PortML::onnx and PortML::abi (the headers
# alone), and the function portml_add_provider.
include(${CMAKE_CURRENT_LIST_DIR}/PortMLTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/PortMLProvider.cmake)
