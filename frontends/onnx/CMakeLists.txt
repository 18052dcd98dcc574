find_program(NANOPB_GENERATOR NAMES nanopb_generator.py nanopb_generator REQUIRED)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)

add_custom_command(OUTPUT messages.pb.c messages.pb.h
  COMMAND ${NANOPB_GENERATOR} --quiet --output-dir ${CMAKE_CURRENT_BINARY_DIR} messages.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/file
  DEPENDS file/messages.proto file/messages.options VERBATIM)

# Everything but file decoding, for whoever else has ONNX nodes to run.
add_library(portml_onnx_mapping OBJECT
  check.c description.c model.c order.c sequences.c
  run/array.c run/blocks.c run/capacity.c run/compile.c run/control.c run/execute.c run/imports.c
  run/interpret.c run/program.c run/runtime.c run/segment.c run/selection.c run/specialize.c
  run/host_call.c run/regions.c run/scatter.c run/sequence.c run/suppression.c run/tailor.c run/transfer.c run/unique.c
  mapping/append.c mapping/attend.c mapping/attributes.c mapping/bounds.c mapping/compose.c
  mapping/extents.c mapping/fold.c mapping/lengths.c mapping/mapper.c mapping/operand.c
  mapping/packed.c mapping/quantized.c mapping/work.c
  operators/attention_pattern.c operators/blockwise.c operators/integer.c operators/microsoft.c
  operators/fused.c operators/phases.c operators/qdq.c
  operators/attention.c operators/control.c operators/convolution.c operators/custom.c operators/einsum.c
  operators/element_wise.c operators/generation.c operators/indexing.c operators/loss.c
  operators/matrix.c operators/movement.c operators/normalization.c operators/pooling.c
  operators/quantization.c operators/recurrent.c operators/reduction.c operators/resize.c
  operators/rules.c operators/sampling.c operators/shape.c operators/signal.c
  operators/fourier.c operators/grams.c operators/other_attention.c operators/packing.c
  operators/random.c operators/sequence.c operators/signature.c operators/window.c)
target_compile_definitions(portml_onnx_mapping PUBLIC PML_BUILDING_ONNX)
target_include_directories(portml_onnx_mapping PUBLIC include)
target_link_libraries(portml_onnx_mapping PUBLIC portml portml_base)

add_library(portml_onnx_files OBJECT
  file/decode.c file/decode_tensor.c file/external_data.c file/metadata.c file/open.c
  file/wire.c messages.pb.c)
target_include_directories(portml_onnx_files SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR} ${NANOPB_INCLUDE_DIR})
target_link_libraries(portml_onnx_files PUBLIC portml_onnx_mapping ${NANOPB_LIBRARY})

add_library(portml_onnx SHARED)
add_library(PortML::onnx ALIAS portml_onnx)
set_target_properties(portml_onnx PROPERTIES OUTPUT_NAME portml-onnx EXPORT_NAME onnx
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(portml_onnx PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(portml_onnx PUBLIC portml PRIVATE portml_onnx_files portml_onnx_mapping)
target_link_options(portml_onnx PRIVATE LINKER:--exclude-libs,ALL
  $<$<NOT:$<BOOL:${WIN32}>>:LINKER:--version-script=${PROJECT_SOURCE_DIR}/core/exports.map>)

install(TARGETS portml_onnx EXPORT PortML
  RUNTIME COMPONENT runtime
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development)
install(DIRECTORY include/portml TYPE INCLUDE COMPONENT development)
