add_subdirectory(digits)
