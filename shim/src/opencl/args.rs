//! The functions whose arguments a hook reads or replaces through a view. Any that has a row may be added.

crate::call::views! {
    clCreateCommandBufferKHR clCreateKernelsInProgram clCreateProgramWithBinary clCreateProgramWithIL
    clCreateProgramWithSource clCreateSubBuffer clEnqueueCommandBufferKHR clEnqueueNDRangeKernel clEnqueueSVMFree
    clEnqueueTask clGetCommandQueueInfo clGetEventInfo clGetEventProfilingInfo clGetMemAllocInfoINTEL clGetMemObjectInfo
    clGetProgramInfo clMemBlockingFreeINTEL clReleaseContext clReleaseMemObject clSVMAlloc
    clSetCommandQueueProperty clSetEventCallback clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo
    clSetProgramSpecializationConstant clSetUserEventStatus clWaitForEvents
}
