find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 REQUIRED CONFIG)

# The package is put together in the build folder, so that PYTHONPATH=build/python imports it.
set(package "${PROJECT_BINARY_DIR}/python/layersim")
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/layersim"
  layersim/*.py layersim/*.pyi layersim/py.typed)
foreach(file IN LISTS package_files)
  configure_file("layersim/${file}" "${package}/${file}" COPYONLY)
endforeach()

file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(layersim_python MODULE NO_EXTRAS ${binding_sources})
target_link_libraries(layersim_python PRIVATE layersim_commands)
set_target_properties(layersim_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")

if(SKBUILD)
  install(TARGETS layersim_python LIBRARY DESTINATION layersim COMPONENT python)
  install(TARGETS sim RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
endif()
