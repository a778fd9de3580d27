cmake_minimum_required(VERSION 4.4)
project(Layersim VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Analytical performance simulator for neural networks on GPUs")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Layersim needs GCC 16, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}; set CXX")
endif()

option(LAYERSIM_TESTS "Build the tests and benchmarks" OFF)
option(LAYERSIM_PYTHON "Build the Python extension" OFF)
option(LAYERSIM_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Each target, and each directory of the library, is one translation unit, since instantiating the standard
# templates costs more than most source files do. File-local names must therefore be unique within a directory.
option(CMAKE_UNITY_BUILD "Compile each directory as one translation unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno)
# A unity build includes the source files, which GCC then takes for headers.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-msse4.1)  # Tiles and waves round up all the time, and this makes ceil one instruction.
endif()

include(GNUInstallDirs)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED)
find_package(simdjson REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
find_path(CHART_JS_DIR chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)

add_subdirectory(sim/support)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  hardware/*.cpp models/*.cpp calibration/*.cpp sim/*.cpp)
list(FILTER sources EXCLUDE REGEX "^sim/(cli|python|support|tools)/")
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH directory)
  # These two include their subdirectories, so that a walk's hot calls are inlined.
  string(REGEX REPLACE "^(models|sim/passes)/.*" "\\1" directory "${directory}")
  string(MAKE_C_IDENTIFIER "${directory}" group)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${group}")
endforeach()
set(command_sources ${sources})
list(FILTER command_sources INCLUDE REGEX "^sim/(commands|report/views)/")
list(REMOVE_ITEM sources ${command_sources})

add_library(layersim STATIC ${sources})
target_precompile_headers(layersim PRIVATE <algorithm> <expected> <format> <functional> <map> <memory> <ranges>
  <set> <unordered_map> <variant> <boost/container/static_vector.hpp>)
target_compile_definitions(layersim PUBLIC LAYERSIM_VERSION="${PROJECT_VERSION}")
target_include_directories(layersim SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
target_link_libraries(layersim
  PUBLIC layersim_support
  PRIVATE simdjson::simdjson tomlplusplus::tomlplusplus ZLIB::ZLIB "${ZSTD_LIBRARY}" $<BUILD_INTERFACE:Eigen3::Eigen>)

include(sim/graph/operators.cmake)

add_library(layersim_commands STATIC ${command_sources})
target_link_libraries(layersim_commands PUBLIC layersim)
set_target_properties(layersim layersim_commands PROPERTIES UNITY_BUILD_MODE GROUP)

file(GLOB cli_sources CONFIGURE_DEPENDS sim/cli/*.cpp)
add_executable(sim ${cli_sources})
target_link_libraries(sim PRIVATE layersim_commands CLI11::CLI11)

# These are much code that runs once.
target_compile_options(layersim_commands PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(sim PRIVATE $<$<CONFIG:Release>:-O1>)

file(GLOB refit_sources CONFIGURE_DEPENDS sim/tools/*.cpp)
add_executable(refit EXCLUDE_FROM_ALL ${refit_sources})
target_link_libraries(refit PRIVATE layersim CLI11::CLI11)

if(LAYERSIM_PYTHON)
  add_subdirectory(sim/python)
endif()
if(LAYERSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NOT SKBUILD)
  include(sim/install.cmake)
endif()
