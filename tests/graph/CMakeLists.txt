portml_add_test(builder SOURCES test_builder.c LIBRARIES portml)
portml_add_test(graph_json SOURCES test_json.c LIBRARIES portml)
