# The arithmetic is all in ggml. Optimising the rest as much would double the time to compile.
if(PROJECT_NAME STREQUAL "ggml")
  add_compile_options(-O3)
elseif(PROJECT_NAME STREQUAL "llama.cpp")
  add_compile_options(-O1)
endif()

# GCC 12 drops the stores that set up AMX's tiles, so on a CPU with AMX its build ends in "Illegal instruction".
add_compile_options(-U__AMX_INT8__)
