//! Reads memory that may not be there: the arguments of a call that the driver has not accepted.

use bytemuck::AnyBitPattern;
use gputap_format::processor::SMALLEST_PAGE as PAGE;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Fills `bytes` from `address`, or returns false where that would fault.
pub fn peek_bytes(address: u64, bytes: &mut [u8]) -> bool {
    if is_on_stack(address, bytes.len()) {
        // SAFETY: the frames of our callers are mapped.
        unsafe { bytes.as_mut_ptr().copy_from(address as *const u8, bytes.len()) };
        return true;
    }
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
    // SAFETY: `local` is our own slice, and the kernel checks `remote`.
    let count = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    if count < 0 && matches!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) {
        return peek_through_pipe(address, bytes);
    }
    count == bytes.len() as isize
}

/// Fills each place in `bytes` from its address, with one system call at most where all goes well.
pub fn peek_pieces(pieces: impl Iterator<Item = (u64, Range<usize>)>, bytes: &mut [u8]) -> bool {
    type Few<T> = SmallVec<[T; 16]>;
    let (near, far): (Few<(u64, Range<usize>)>, Few<_>) =
        pieces.partition(|(address, place)| is_on_stack(*address, place.len()));
    let (start, room) = (bytes.as_mut_ptr(), bytes.len());
    let vectors = |(address, place): &(u64, Range<usize>)| {
        assert!(place.end <= room);
        let at = |iov_base| libc::iovec { iov_base, iov_len: place.len() };
        (at(start.wrapping_add(place.start).cast()), at(*address as _))
    };
    let (local, remote): (Few<_>, Few<_>) = far.iter().map(vectors).unzip();
    let (count, wanted): (_, isize) = (far.len() as _, far.iter().map(|(_, place)| place.len() as isize).sum());
    // SAFETY: each of `local` lies in our own slice, and the kernel checks `remote`.
    let read_far =
        || unsafe { libc::process_vm_readv(libc::getpid(), local.as_ptr(), count, remote.as_ptr(), count, 0) };
    let left = if far.is_empty() || read_far() == wanted { &[][..] } else { &far };
    near.iter().chain(left).all(|(address, place)| peek_bytes(*address, &mut bytes[place.clone()]))
}

fn is_on_stack(address: u64, length: usize) -> bool {
    let live = live_stack();
    address >= live.start && address.checked_add(length as u64).is_some_and(|end| end <= live.end)
}

/// For the kernels of some boards, emulators and sandboxes, which have no `process_vm_readv`. It makes the system calls
/// itself, because glibc's functions would let the thread be cancelled.
#[cold]
fn peek_through_pipe(address: u64, bytes: &mut [u8]) -> bool {
    let (mut ends, mut done) = ([0; 2], 0);
    // SAFETY: the kernel checks the address, each read goes to the rest of our own slice, and the descriptors are ours.
    unsafe {
        if libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) != 0 {
            return false;
        }
        while let rest @ [_, ..] = &mut bytes[done..] {
            let count = libc::syscall(libc::SYS_write, ends[1], address.wrapping_add(done as u64), rest.len());
            if count <= 0 || libc::syscall(libc::SYS_read, ends[0], rest.as_mut_ptr(), count) != count {
                break;
            }
            done += count as usize;
        }
        ends.into_iter().for_each(|end| _ = libc::syscall(libc::SYS_close, end));
    }
    done == bytes.len()
}

/// The part of the thread's stack that is in use, where most arguments are. Empty on a coroutine's stack.
pub fn live_stack() -> Range<u64> {
    thread_local!(static STACK: OnceCell<Range<u64>> = const { OnceCell::new() });
    let whole = STACK.with(|stack| stack.get_or_init(whole_stack).clone());
    let here = &raw const whole as u64;
    if whole.contains(&here) { here..whole.end } else { 0..0 }
}

#[cold]
fn whole_stack() -> Range<u64> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only where they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start as u64..start as u64 + size as u64
}

/// Reads a value of a type for which any bytes will do.
pub fn peek<T: AnyBitPattern>(address: u64) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: the bytes are initialised and ours.
    let bytes = unsafe { std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) };
    // SAFETY: that is what `AnyBitPattern` promises.
    peek_bytes(address, bytes).then(|| unsafe { value.assume_init() })
}

/// The item at `index` behind a pointer.
pub fn peek_item<T: AnyBitPattern>(items: *const T, index: impl Into<u64>) -> Option<T> {
    peek((items as u64).checked_add(index.into().checked_mul(size_of::<T>() as u64)?)?)
}

/// The first `length` items behind a pointer, as far as they can be read.
pub fn peek_list<T: AnyBitPattern>(items: *const T, length: impl Into<u64>) -> impl Iterator<Item = T> {
    (0..length.into()).map_while(move |index| peek_item(items, index))
}

/// The bytes before the NUL, or the first `most` of them.
pub fn peek_text(address: u64, most: usize) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() < most {
        let (start, at) = (text.len(), address.checked_add(text.len() as u64)?);
        // Page by page, because the text may end just before a page that is not mapped.
        text.resize(most.min(start + (PAGE - at % PAGE) as usize), 0);
        if !peek_bytes(at, &mut text[start..]) {
            return None;
        }
        if let Some(end) = text[start..].iter().position(|&byte| byte == 0) {
            text.truncate(start + end);
            break;
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_from_the_stack_and_the_heap_unless_one_is_wild() {
        let (near, far, mut bytes) = ([1u8, 2], [vec![3u8, 4, 5], vec![6]], [0; 7]);
        let mut pieces = [(far[0].as_ptr() as u64, 0..3), (near.as_ptr() as u64, 3..5), (far[1].as_ptr() as u64, 6..7)];
        assert!(peek_pieces(pieces.iter().cloned(), &mut bytes));
        assert_eq!(bytes, [3, 4, 5, 1, 2, 0, 6]);
        pieces[2].0 = 8;
        assert!(!peek_pieces(pieces.into_iter(), &mut bytes));
    }

    #[test]
    fn a_pipe_reads_more_than_it_holds_and_stops_at_a_closed_page() {
        const HALF: usize = 256 << 10;
        let mut memory = memmap2::MmapMut::map_anon(2 * HALF).unwrap();
        memory.iter_mut().enumerate().for_each(|(at, byte)| *byte = (at % 251) as u8);
        // SAFETY: these are whole pages of our mapping, which only the kernel is asked to read from here on.
        assert_eq!(unsafe { libc::mprotect(memory.as_mut_ptr().add(HALF).cast(), HALF, libc::PROT_NONE) }, 0);
        let (start, mut copy) = (memory.as_ptr() as u64, vec![0; HALF]);
        assert!(peek_through_pipe(start, &mut copy) && copy == memory[..HALF]);
        assert!(!peek_through_pipe(start + 1, &mut copy) && !peek_through_pipe(0, &mut copy[..1]));
    }
}
