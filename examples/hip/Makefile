CXX = hipcc

any_above: any_above.cpp
	$(CXX) -O0 -g --offload-arch=gfx1030 $< -o $@
