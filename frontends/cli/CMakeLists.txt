add_executable(portml_cli
  main.c arguments.c cli.c divergence.c formula.c generation.c inputs.c model.c npy.c output.c
  profile.c segments.c speed_survey.c tensor.c ${PORTML_PLATFORM}/entry.c
  commands/bench.c commands/check.c commands/compare.c commands/conformance.c
  commands/explain.c commands/providers.c commands/report.c commands/run.c
  commands/tune.c)
set_target_properties(portml_cli PROPERTIES OUTPUT_NAME portml)
target_link_libraries(portml_cli PRIVATE portml portml_conformance portml_onnx portml_base PkgConfig::CJSON)
target_compile_definitions(portml_cli PRIVATE
  PORTML_SYSTEM="${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}")
if(WIN32)
  target_link_options(portml_cli PRIVATE -municode)
endif()

install(TARGETS portml_cli RUNTIME COMPONENT runtime)
