# cmake -P embed.cmake OUTPUT FILE... writes the C table of kernel files that draft.h declares.
set(rows "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 4 ${last})
  get_filename_component(name "${CMAKE_ARGV${index}}" NAME_WE)
  file(READ "${CMAKE_ARGV${index}}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(REPLACE "\\x0d" "" bytes "${bytes}")
  string(REPLACE "\\x0a" "\\n\"\n\"" bytes "${bytes}")
  string(APPEND rows "{\"${name}\",\n\"${bytes}\"},\n")
endforeach()
file(WRITE "${CMAKE_ARGV3}"
  "#include \"providers/gpu/source/draft.h\"\nconst gpu_file gpu_files[] = {\n${rows}{0}};\n")
