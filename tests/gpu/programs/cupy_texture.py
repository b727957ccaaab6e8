"""A square root makes one NaN, which reaches a kernel of ours only through a texture."""

import cupy
import numpy as np
from cupy.cuda import runtime, texture

SIDE = 2048
SAMPLE = """
extern "C" __global__ void sample(cudaTextureObject_t in, float *out, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    out[y * side + x] = 2 * tex2D<float>(in, x + .5f, y + .5f);
}
"""

squares = np.ones((SIDE, SIDE), np.float32)
squares[1000, 37] = -1
array = texture.CUDAarray(texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat), SIDE, SIDE)
out = cupy.zeros((SIDE, SIDE), cupy.float32)
array.copy_from(cupy.sqrt(cupy.asarray(squares)))
resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)
sampling = texture.TextureDescriptor(None, runtime.cudaFilterModePoint, runtime.cudaReadModeElementType)
picture = texture.TextureObject(resource, sampling)
cupy.RawKernel(SAMPLE, "sample")((SIDE // 256, SIDE), (256,), (picture, out, np.int32(SIDE)))
assert np.isnan(out.get()).sum() == 1
