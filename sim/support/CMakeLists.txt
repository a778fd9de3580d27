# General utilities and the embedded data files. This target includes nothing else of the project.
file(GLOB_RECURSE data_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/hardware/*" "${PROJECT_SOURCE_DIR}/models/*"
  "${PROJECT_SOURCE_DIR}/calibration/*" "${PROJECT_SOURCE_DIR}/sim/*")
list(FILTER data_files INCLUDE REGEX "\\.(toml|csv|json|html|css|js)$")
list(FILTER data_files EXCLUDE REGEX "^calibration/tables/")
foreach(path IN LISTS data_files ITEMS chart.min.js)
  string(MAKE_C_IDENTIFIER "${path}" array)
  string(APPEND embed_directives "constexpr char ${array}[] = {\n#embed <${path}>\n};\n")
  string(APPEND embed_entries "\n        {\"${path}\", {${array}, sizeof ${array}}},")
endforeach()
configure_file(embedded_files.cpp.in embedded_files.cpp @ONLY)

add_library(layersim_data OBJECT embedded_files.cpp)
target_include_directories(layersim_data PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(layersim_data PRIVATE
  "--embed-dir=${PROJECT_SOURCE_DIR}" "--embed-dir=${CHART_JS_DIR}" -funsigned-char
  $<$<CXX_COMPILER_ID:Clang>:-Wno-c23-extensions>)
# Debian's ccache does not track #embed, and would return an object with stale data.
set_target_properties(layersim_data PROPERTIES CXX_COMPILER_LAUNCHER "" UNITY_BUILD OFF)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(layersim_support STATIC ${sources} $<TARGET_OBJECTS:layersim_data>)
target_compile_features(layersim_support PUBLIC cxx_std_23)
target_include_directories(layersim_support PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/layersim>")
target_link_libraries(layersim_support
  PUBLIC Boost::headers
  PRIVATE simdjson::simdjson tomlplusplus::tomlplusplus Threads::Threads "${CSV_LIBRARY}")
