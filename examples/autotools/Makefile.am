bin_PROGRAMS = any_above
any_above_SOURCES = ../hip/any_above.cpp
