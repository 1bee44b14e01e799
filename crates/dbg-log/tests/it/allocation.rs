#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use dbg_log::{Logger, Point, Reduce, Sink, SinkError, Status};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is handed to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that this call needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Discard;

impl Sink for Discard {
    fn points(&mut self, _: &[Point]) {}
    fn param(&mut self, _: &str, _: &str) {}
    fn tag(&mut self, _: &str, _: &str) {}
    fn flush(&mut self) -> Result<(), SinkError> {
        Ok(())
    }
    fn end(&mut self, _: Status) -> Result<(), SinkError> {
        Ok(())
    }
}

#[test]
fn known_keys_allocate_nothing_commits_and_guards_included() {
    let log = Logger::new(Discard);
    let handle = log.metric("handle", Reduce::Mean);
    let allocations_in = |steps: std::ops::Range<u64>| {
        let before = ALLOCATIONS.get();
        for step in steps {
            log.add("a.b", 1.0);
            handle.add(step);
            let _val = log.scope("val").enter();
            log.scope("attn").max("c", 2);
            handle.add(step);
            log.commit(step).unwrap();
        }
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(1..11) > 0);
    assert_eq!(allocations_in(11..500), 0);
}
