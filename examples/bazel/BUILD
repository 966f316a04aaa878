cc_library(
    name = "any_above",
    srcs = ["any_above.cpp"],
    # Under Bazel, Debian's hipcc has to be told where its linker is.
    copts = ["-B/usr/lib/llvm-15/bin"],
    linkstatic = True,
)
