//! The words that a context's streams write to. They are memory of our own, so they can still be read when the context is gone.

use crate::cuda::driver::{OwnCalls, ask, cuMemHostGetDevicePointer_v2, cuMemHostRegister_v2};
use crate::system::Lock;
use std::sync::atomic::{AtomicU32, Ordering::Acquire, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// A whole page on any processor.
const BYTES: usize = 64 << 10;

/// Those of one context that no stream has.
#[derive(Default)]
pub struct Cells(OnceLock<Option<Arc<Page>>>);

struct Page {
    words: &'static [AtomicU32],
    device_address: u64,
    taken: Lock<(usize, Vec<usize>)>,
}

pub struct Cell {
    page: Arc<Page>,
    index: usize,
    pub device_address: u64,
}

impl Cells {
    pub(super) fn take(&self, context: u64) -> Option<Cell> {
        let page = self.0.get_or_init(|| Page::register(context).map(Arc::new)).clone()?;
        let index = {
            let (count, returned) = &mut *page.taken.lock();
            returned.pop().or_else(|| (*count < page.words.len()).then(|| std::mem::replace(count, *count + 1)))?
        };
        page.words[index].store(0, Relaxed);
        Some(Cell { device_address: page.device_address + 4 * index as u64, page, index })
    }
}

impl Page {
    fn register(context: u64) -> Option<Self> {
        const DEVICE_MAP: u32 = 2;
        let (_own, mapping) = (OwnCalls::enter(context), memmap2::MmapMut::map_anon(BYTES).ok()?);
        let address = mapping.as_ptr() as u64;
        // SAFETY: once it is registered, the mapping stays for the life of the process.
        (unsafe { cuMemHostRegister_v2(address, BYTES, DEVICE_MAP) } == 0).then(|| std::mem::forget(mapping))?;
        // SAFETY: the mapping has this many zeroed words, and the pointer is a place for the answer.
        unsafe {
            let device_address = ask(|answer| cuMemHostGetDevicePointer_v2(answer, address, 0))?;
            let words = std::slice::from_raw_parts(address as *const AtomicU32, BYTES / 4);
            Some(Self { words, device_address, taken: Lock::default() })
        }
    }
}

impl Cell {
    #[inline]
    pub fn read(&self) -> u32 {
        self.page.words[self.index].load(Acquire)
    }

    pub fn give_back(self) {
        self.page.taken.lock().1.push(self.index);
    }
}
