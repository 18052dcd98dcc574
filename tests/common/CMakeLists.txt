portml_add_test(views SOURCES test_views.c LIBRARIES portml_base)
