# A static library that holds the names of the given files.
function(cmrc_add_resource_library name)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "const char* cmrc_resources = \"${ARGN}\";\n")
    add_library(${name} STATIC "${source}")
endfunction()
