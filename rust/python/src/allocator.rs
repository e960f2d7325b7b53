//! The extension's allocator: mimalloc, behind a few blocks of each small size that a thread has
//! just freed.
//!
//! A one-row write makes and frees several hundred small blocks. mimalloc hands out all of a page
//! before it reuses any, which sweeps through more memory than the processor's nearest caches hold.
//! The block that was freed last is still in them.

#![expect(unsafe_code, reason = "an allocator is unsafe by nature; see docs/architecture.md")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

use mimalloc::MiMalloc;

const STEP: usize = 16;
const LARGEST: usize = 1024;
/// Arrow aligns its buffers to as much as this.
const WIDE_STEP: usize = 128;
const CLASSES: usize = LARGEST / STEP + LARGEST / WIDE_STEP;
const MOST_SPARE: usize = 128;

pub struct Allocator;

/// Free blocks of one class, each of which begins with the address of the next.
struct Spare {
    first: Cell<*mut u8>,
    /// How many more it may keep.
    room: Cell<usize>,
}

/// Frees its thread's spare blocks when that ends.
struct Sweeper;

thread_local! {
    /// It has no destructor, so that a use need not check for one having run.
    static SPARE: [Spare; CLASSES] =
        const { [const { Spare { first: Cell::new(null_mut()), room: Cell::new(0) } }; CLASSES] };
    static SWEEPER: Sweeper = const { Sweeper };
    static IS_RECYCLING: Cell<bool> = const { Cell::new(false) };
}

/// Lets this thread keep spare blocks. Those that only share in large jobs need none.
pub fn recycle_on_this_thread() {
    if !IS_RECYCLING.replace(true) && SWEEPER.try_with(|_| ()).is_ok() {
        SPARE.with(|all| all.iter().for_each(|spare| spare.room.set(MOST_SPARE)));
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        SPARE.with(|all| {
            for (class, spare) in all.iter().enumerate() {
                while let Some(block) = spare.pop() {
                    // SAFETY: it came from mimalloc with the layout of its class, and is free.
                    unsafe { MiMalloc.dealloc(block, layout_of(class)) };
                }
                spare.room.set(0);
            }
        });
    }
}

impl Spare {
    #[inline]
    fn pop(&self) -> Option<*mut u8> {
        let block = Some(self.first.get()).filter(|block| !block.is_null())?;
        // SAFETY: `dealloc` wrote an address there, and nothing else has the block.
        self.first.set(unsafe { block.cast::<*mut u8>().read() });
        self.room.set(self.room.get() + 1);
        Some(block)
    }
}

/// The class whose blocks hold `layout`, which is not empty, unless it is large.
#[inline]
fn class_of(layout: Layout) -> Option<usize> {
    match layout.align() {
        _ if layout.size() > LARGEST => None,
        align if align <= STEP => Some((layout.size() - 1) / STEP),
        align if align <= WIDE_STEP => Some(LARGEST / STEP + (layout.size() - 1) / WIDE_STEP),
        _ => None,
    }
}

#[inline]
fn layout_of(class: usize) -> Layout {
    let (steps, step) = match class.checked_sub(LARGEST / STEP) {
        None => (class + 1, STEP),
        Some(wide) => (wide + 1, WIDE_STEP),
    };
    // SAFETY: both steps are powers of two, and the size is small.
    unsafe { Layout::from_size_align_unchecked(steps * step, step) }
}

// SAFETY: every small block is made by mimalloc with the whole layout of its class, so it can stand
// in for any other of that class, on any thread. The rest goes straight to mimalloc.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class_of(layout) else { return unsafe { MiMalloc.alloc(layout) } };
        let spare = SPARE.with(|all| all[class].pop());
        spare.unwrap_or_else(|| unsafe { MiMalloc.alloc(layout_of(class)) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class_of(layout) else {
            return unsafe { MiMalloc.dealloc(block, layout) };
        };
        SPARE.with(|all| match (&all[class], all[class].room.get()) {
            (_, 0) => unsafe { MiMalloc.dealloc(block, layout_of(class)) },
            (spare, room) => {
                unsafe { block.cast::<*mut u8>().write(spare.first.replace(block)) };
                spare.room.set(room - 1);
            }
        });
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if class_of(layout).is_none() {
            return unsafe { MiMalloc.alloc_zeroed(layout) };
        }
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        match (class_of(old), class_of(new)) {
            (None, None) => unsafe { MiMalloc.realloc(block, old, size) },
            (from, to) if from == to => block,
            _ => unsafe {
                let moved = self.alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(old.size()));
                    self.dealloc(block, old);
                }
                moved
            },
        }
    }
}
