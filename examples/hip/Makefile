any_above: any_above.cpp
	hipcc -O0 -g --offload-arch=gfx1030 $< -o $@
