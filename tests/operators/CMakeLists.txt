portml_add_test(operators SOURCES test_operators.c LIBRARIES portml)
portml_add_test(operator_rules SOURCES test_rules.c LIBRARIES portml)
portml_add_test(tensors SOURCES test_tensors.c LIBRARIES portml)

add_executable(operator_reference reference.c)
target_link_libraries(operator_reference PRIVATE portml portml_base)
