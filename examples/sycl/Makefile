CXX = icpx
CXXFLAGS = -fsycl -fsycl-targets=spir64_x86_64 -O0 -g

count_above: count_above.o
	@$(CXX) $(CXXFLAGS) $^ -o $@

count_above.o: count_above.cpp
	@$(CXX) $(CXXFLAGS) -MMD -MP -c $<

-include count_above.d
