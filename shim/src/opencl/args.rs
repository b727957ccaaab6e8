//! The functions whose arguments a hook reads or replaces through a view. Any that has a row may be added.

crate::call::views! {
    clCreateKernelsInProgram clCreateProgramWithBinary clCreateProgramWithSource clCreateSubBuffer
    clEnqueueNDRangeKernel clEnqueueSVMFree clEnqueueTask clGetCommandQueueInfo clGetEventInfo
    clGetEventProfilingInfo clGetMemObjectInfo clGetProgramInfo clReleaseContext clReleaseMemObject clSVMAlloc
    clGetMemAllocInfoINTEL clMemBlockingFreeINTEL
    clSetCommandQueueProperty clSetEventCallback clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo
    clSetUserEventStatus clWaitForEvents
}
