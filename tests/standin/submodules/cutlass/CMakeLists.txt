# Headers only. The top project looks for this file to tell whether the submodules are there.
cmake_minimum_required(VERSION 3.18)
project(cutlass NONE)
