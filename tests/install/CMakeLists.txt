# Another project's view of an installed Layersim.
cmake_minimum_required(VERSION 4.4)
project(Example LANGUAGES CXX)
find_package(Layersim REQUIRED)
add_executable(example example.cpp)
target_link_libraries(example PRIVATE Layersim::layersim)
