portml_add_provider(faulty faulty_provider.c STAGE_IN ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(portml_faulty PRIVATE portml_base)
portml_add_provider(narrow narrow_program.c narrow_provider.c STAGE_IN ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(portml_narrow PRIVATE portml_base)
