# The package's folder is an installation prefix. In the build folder it is python/portml, made of
# links, so that PYTHONPATH=build/python imports it.
if(CMAKE_CROSSCOMPILING OR PORTML_SANITIZERS)
  return()
endif()
if(SKBUILD)
  set(required REQUIRED)
endif()
find_package(Python 3.11 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  portml_leave_out("the Python package" "it needs the headers of Python 3.11 or later")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/portml)
add_library(portml_python MODULE
  native/arrays.c native/builder.c native/device.c native/model.c native/module.c
  native/resident.c native/run.c native/schema.c)
target_link_libraries(portml_python PRIVATE Python::Module portml_onnx portml_base)
target_link_options(portml_python PRIVATE LINKER:-z,undefs) # the interpreter has Python's symbols
set_target_properties(portml_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})

if(SKBUILD)
  install(TARGETS portml_python LIBRARY DESTINATION . COMPONENT python)
  # A wheel counts on no library but those of every Linux system, and a GPU's loader.
  file(REAL_PATH ${pkgcfg_lib_CJSON_cjson} cjson)
  install(FILES ${cjson} DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME libcjson.so.1 COMPONENT python)
  install(FILES /usr/share/doc/libcjson1/copyright OPTIONAL
    DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/cjson COMPONENT python)
else()
  file(GLOB sources CONFIGURE_DEPENDS portml/*.py portml/*.pyi portml/py.typed)
  file(MAKE_DIRECTORY ${package})
  foreach(target ${sources} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
    get_filename_component(name ${target} NAME)
    file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
