cmake_minimum_required(VERSION 3.8...3.28)
project(fmt CXX)

add_library(fmt STATIC src/format.cc)
target_include_directories(fmt PUBLIC include)
