portml_add_test(expressions SOURCES test_expressions.cpp LIBRARIES portml)
