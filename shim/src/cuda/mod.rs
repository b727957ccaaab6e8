//! The CUDA functions that need more than their row.

mod access;
mod args;
mod arrays;
mod asserts;
mod bounds;
mod capture;
mod codes;
mod contexts;
mod copies;
mod copy_3d;
mod counter;
mod crossings;
mod devices;
mod driver;
mod empty_tensors;
mod explain;
mod facts;
mod fault;
mod fills;
mod functions;
mod graph;
mod holdings;
mod in_flight;
mod invocation;
mod ipc;
mod launch;
mod look;
mod lookup;
mod mappings;
mod marker;
mod marks;
mod measure;
mod memory;
mod modules;
mod neighbours;
mod order;
mod peers;
mod probe;
mod prober;
mod reach;
mod reserve;
mod scan;
mod sight;
mod signature;
mod streams;
mod targets;
mod tensor_maps;
mod textures;
mod timing;
mod unfollowed;
mod uninit;
mod unread;
mod view;
mod waits;
mod watch;

use crate::call::{FrontEnd, Hook};
use gputap_specs::{Function, Returns};

pub static FRONT_END: FrontEnd = FrontEnd {
    hook,
    sequel: |_| None,
    note_failure: |call| {
        explain::stream_capture::note_failure(call);
        holdings::note_failure(call);
    },
    explain: explain::explain,
    devices: holdings::DEVICES,
    no_driver_code: codes::NO_DEVICE,
    returns_without_row: Returns::Code,
};

fn hook(row: &Function) -> Option<Hook> {
    Some(match row.base {
        "cuGetProcAddress" | "cuGetProcAddress_v2" => lookup::get_proc_address,

        "cuInit" => explain::setup::init,
        name if name.starts_with("cuCtxCreate") => contexts::create,
        "cuCtxDestroy" | "cuCtxDestroy_v2" => contexts::destroy,
        "cuGreenCtxCreate" => contexts::create_green,
        "cuGreenCtxDestroy" => contexts::destroy_green,
        "cuDevicePrimaryCtxRetain" => contexts::retain_primary,
        "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxRelease_v2" => contexts::release_primary,
        "cuDevicePrimaryCtxReset" | "cuDevicePrimaryCtxReset_v2" => contexts::reset_primary,

        "cuMemAlloc_v2" | "cuMemAllocManaged" | "cuMemAllocHost_v2" | "cuMemHostAlloc" => memory::allocate,
        "cuMemAllocPitch_v2" => memory::allocate_pitched,
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => memory::allocate_in_stream,
        "cuMemHostRegister" | "cuMemHostRegister_v2" => memory::register,
        "cuModuleGetGlobal_v2"
        | "cuLibraryGetGlobal"
        | "cuLibraryGetManaged"
        | "cuGraphicsResourceGetMappedPointer_v2" => memory::borrow,
        "cuGraphicsUnmapResources" => memory::unmap_resources,
        "cuMemPoolImportPointer" | "cuExternalMemoryGetMappedBuffer" => memory::import,
        "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister" => memory::free,
        "cuMemFreeAsync" => memory::free_in_stream,
        "cuMemAddressReserve" => mappings::reserve,
        "cuMemAddressFree" => mappings::free_reservation,
        "cuMemCreate" => holdings::create,
        "cuMemRetainAllocationHandle" => holdings::retain,
        "cuMemMap" => mappings::map,
        "cuMemUnmap" => mappings::unmap,
        "cuMemSetAccess" => mappings::set_access,
        "cuMemRelease" => mappings::release,
        "cuMulticastCreate" => mappings::create_multicast,
        name if name == "cuMulticastAddDevice" || name.starts_with("cuMulticastBind") => mappings::join_multicast,
        "cuMemPoolSetAccess" => access::set_for_pool,
        "cuCtxDisablePeerAccess" => access::disable_peer,
        "cuIpcGetMemHandle" => ipc::export,
        "cuIpcOpenMemHandle" | "cuIpcOpenMemHandle_v2" => ipc::open,
        "cuIpcCloseMemHandle" => ipc::close,
        "cuMemGetAddressRange_v2" => bounds::address_range,
        "cuPointerGetAttribute" | "cuPointerGetAttributes" => bounds::pointer_attributes,
        "cuMemPoolCreate" => bounds::create_pool,
        "cuStreamAttachMemAsync" => bounds::attach,
        name if copies::is_transfer(name) => copies::transfer,
        name if name.starts_with("cuTensorMapEncode") => tensor_maps::encode,
        "cuArrayCreate_v2" | "cuArray3DCreate_v2" | "cuMipmappedArrayCreate" => arrays::create,
        "cuMipmappedArrayGetLevel" => arrays::get_level,
        "cuArrayDestroy" | "cuMipmappedArrayDestroy" => arrays::destroy,
        "cuTexObjectCreate" | "cuSurfObjectCreate" => textures::create,
        "cuTexObjectDestroy" | "cuSurfObjectDestroy" => textures::destroy,

        "cuModuleLoad" | "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary" => modules::load,
        "cuLibraryLoadData" | "cuLibraryLoadFromFile" => modules::load,
        "cuLibraryGetModule" | "cuKernelGetFunction" => |call| _ = modules::look_up(call),
        "cuModuleGetFunction" | "cuLibraryGetKernel" => functions::get_by_name,
        "cuModuleUnload" | "cuLibraryUnload" => functions::unload,
        "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel" => launch::kernel,
        "cuLaunch" | "cuLaunchGrid" | "cuLaunchGridAsync" | "cuLaunchCooperativeKernelMultiDevice" => launch::obsolete,

        "cuStreamCreate" | "cuStreamCreateWithPriority" | "cuGreenCtxStreamCreate" => streams::create,
        "cuCtxSynchronize" | "cuCtxSynchronize_v2" => waits::context,
        "cuStreamSynchronize" | "cuStreamQuery" => waits::stream,
        "cuEventSynchronize" | "cuEventQuery" => waits::event,
        "cuEventRecord" | "cuEventRecordWithFlags" => waits::record_event,
        "cuStreamWaitEvent" => waits::event_in_stream,
        "cuStreamDestroy" | "cuStreamDestroy_v2" => streams::destroy,
        "cuEventElapsedTime" | "cuEventElapsedTime_v2" => order::events::measure,
        "cuPointerSetAttribute" | "cuCtxSetFlags" | "cuDevicePrimaryCtxSetFlags" | "cuDevicePrimaryCtxSetFlags_v2" => {
            order::transfers::note_synchronous_memory
        }
        "cuIpcGetEventHandle" => order::events::share,
        "cuCtxRecordEvent" | "cuGreenCtxRecordEvent" => order::events::record_context,
        "cuCtxWaitEvent" | "cuGreenCtxWaitEvent" | "cuSignalExternalSemaphoresAsync" => order::streams::signal,
        name if name.starts_with("cuStreamWriteValue") => order::streams::signal,
        "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" | "cuStreamAddCallback" | "cuWaitExternalSemaphoresAsync" => {
            peers::wait_in_stream
        }
        name if name.starts_with("cuStreamWaitValue") || name.starts_with("cuStreamBatchMemOp") => {
            peers::wait_in_stream
        }
        "cuEventCreate" => waits::create_event,
        "cuEventDestroy" | "cuEventDestroy_v2" => waits::destroy_event,

        name if name.starts_with("cuStreamBegin") => explain::stream_capture::begin,
        "cuStreamEndCapture" => explain::stream_capture::end,
        name if name.starts_with("cuGraphInstantiate") => graph::instantiate,
        name if name.starts_with("cuGraphAddKernelNode") || name.starts_with("cuGraphAddNode") => graph::add_node,
        "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => graph::update,
        name if name.starts_with("cuGraphExec") && name.contains("NodeSet") => graph::set_node,
        "cuGraphNodeSetEnabled" => graph::enable_node,
        "cuGraphRetainUserObject" => graph::retain_user_object,
        "cuGraphDestroy" | "cuGraphDestroyNode" => graph::forget_conditions,
        "cuGraphExecDestroy" => graph::destroy,
        "cuGraphLaunch" => graph::launch,
        name if name.starts_with("cuMem") && name.contains("Async") => order::streams::pass,
        _ => return None,
    })
}
