# `make OUT=DIR` builds the stand-in driver as DIR/libcuda.so.1, and the programs that run on it.
# `make OUT=DIR gpu` builds the same programs for a real driver, with nvcc.
OUT ?= ../../target/cuda
NVCC ?= nvcc
FLAGS = -g -O1 -Wall -Wno-unknown-pragmas -Wno-psabi -fPIC -pthread
HEADERS = $(wildcard driver/*.h driver/*.def programs/*.h ../../shim/kernels/*) programs/kernels.cu
FRAMEWORKS = $(patsubst %,$(OUT)/%.so,libc10_cuda libc10_cuda_2_1 libc10_cuda_unknown xla_cuda_plugin)
objects = $(patsubst %,$(OUT)/%.o,$(wildcard $(1)/*.c $(1)/*.cpp))

# Each image is put in place whole, since tests of another process may be reading it.
image = printf '$(2)' > $(OUT)/$(1).new && mv $(OUT)/$(1).new $(OUT)/$(1).image

standin: $(OUT)/libcuda.so.1 $(OUT)/scenarios
	$(call image,kernels,.version 7.0\n.target sm_52\n.global .f32 bias;\n)
	$(call image,foreign,.version 8.6\n.target sm_100\n)
gpu: $(OUT)/scenarios $(OUT)/kernels.image $(OUT)/foreign.image
driver: $(OUT)/libcuda.so.1
.PHONY: standin gpu driver

# -Bsymbolic: like the real driver's, its calls to itself do not pass through a preload.
$(OUT)/libcuda.so.1: $(call objects,driver)
	$(CC) $(FLAGS) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete -o $@ $^ -ldl -lm
	ln -sf libcuda.so.1 $(OUT)/libcuda.so

# It is linked against the stand-in, and runs on whichever libcuda.so.1 the loader finds.
$(OUT)/scenarios: $(call objects,programs) | $(OUT)/libcuda.so.1 $(FRAMEWORKS)
	$(CXX) $(FLAGS) -o $@ $^ -L$(OUT) -lcuda -ldl

OPTIONAL = std::optional
$(OUT)/libc10_cuda_2_1.so: OPTIONAL = c10::optional
$(OUT)/libc10_cuda_unknown.so: OPTIONAL = c10::unheard_of
$(FRAMEWORKS): framework/framework.cpp
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -std=c++17 -DOPTIONAL=$(OPTIONAL) -shared -o $@ $<

$(OUT)/kernels.image: programs/kernels.cu
	$(NVCC) -fatbin -arch=$(or $(ARCH),native) -o $@ $<

# Machine code for an older family of GPUs, with no PTX to fall back on.
$(OUT)/foreign.image: programs/kernels.cu
	$(NVCC) -cubin -arch=sm_75 -o $@ $<

$(OUT)/%.c.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c -o $@ $<

$(OUT)/%.cpp.o: %.cpp $(HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -std=c++17 -fno-exceptions -fno-optimize-sibling-calls -c -o $@ $<

# It reads gigabytes in the stress tests.
$(OUT)/driver/probe_kernel.cpp.o: FLAGS += -O3
