portml_add_test(offset_heap SOURCES test_offset_heap.c)
portml_add_test(scalars SOURCES test_scalars.c)
