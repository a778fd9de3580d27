# What `cmake --install` and `cpack` deliver: the command, its manual, and the library for find_package(Layersim).
include(CMakePackageConfigHelpers)
set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/Layersim")

install(TARGETS sim)
install(TARGETS layersim layersim_support EXPORT LayersimTargets)
install(EXPORT LayersimTargets NAMESPACE Layersim:: DESTINATION "${package_directory}")
install(DIRECTORY hardware models calibration sim DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/layersim"
  FILES_MATCHING PATTERN "*.hpp" REGEX "/(cli|commands|views|python|tools|gpus|fitted|tables)$" EXCLUDE)
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/layersim")
install(FILES README.md CHANGELOG.md LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/layersim")

file(WRITE "${PROJECT_BINARY_DIR}/LayersimConfig.cmake" [[
include(CMakeFindDependencyMacro)
find_dependency(Boost CONFIG)
foreach(dependency IN ITEMS simdjson tomlplusplus ZLIB Threads)
  find_dependency(${dependency})
endforeach()
include("${CMAKE_CURRENT_LIST_DIR}/LayersimTargets.cmake")
]])
write_basic_package_version_file(LayersimConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/LayersimConfig.cmake" "${PROJECT_BINARY_DIR}/LayersimConfigVersion.cmake"
  DESTINATION "${package_directory}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME layersim)
set(CPACK_PACKAGE_CONTACT "The Layersim maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libboost-dev, libcsv-dev, libsimdjson-dev, libtomlplusplus-dev, libzstd-dev, zlib1g-dev")
set(CPACK_STRIP_FILES ON)
include(CPack)
