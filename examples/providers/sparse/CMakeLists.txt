cmake_minimum_required(VERSION 3.22)
project(SparseProvider LANGUAGES C)

find_package(PortML 0.1 REQUIRED)
portml_add_provider(sparse sparse.c)
