//! The order of streams, and when the host sees what the device wrote.

use crate::card::*;
use crate::signatures::*;

const READ: &str = "ld.global.u32 %r0, [%first];";
const WRITE: &str = "st.global.u32 [%first], 7;";

fn launch(stream: Stream, body: &str, address: u64) -> Outcome {
    stream.launch(kernel(body).unwrap(), Shape::block(1), [address, 0])
}

fn order(first: Stream, second: Stream) {
    let event = result_of(|event| cuEventCreate(event, 0));
    checked(cuEventRecord(event, first.0)).unwrap();
    checked(cuStreamWaitEvent(second.0, event, 0)).unwrap();
}

#[test]
fn unordered_streams_fail_the_call() {
    let card = Card::open();
    let other = Stream::new();
    let buffer = card.stream.upload(&[0_u32]);
    assert_names(launch(other, READ, buffer), "unordered streams: nothing orders kernel on stream");
    assert_names(other.download::<u32>(buffer, 1), "after an upload");
    order(card.stream, other);
    launch(other, READ, buffer).unwrap();

    assert_names(launch(card.stream, WRITE, buffer), "which read the same allocation");
    assert_names(checked(cuMemFreeAsync(buffer, card.stream.0)), "nothing orders a free");
    other.wait().unwrap();
    launch(card.stream, WRITE, buffer).unwrap();
}

#[test]
fn two_reads_need_no_order() {
    let card = Card::open();
    let buffer = card.stream.upload(&[0_u32]);
    card.stream.wait().unwrap();
    assert_eq!(launch(card.stream, READ, buffer), Ok(()));
    assert_eq!(launch(Stream::new(), READ, buffer), Ok(()));
}

#[test]
fn order_is_checked_for_what_a_kernel_touches_and_not_what_it_is_given() {
    let card = Card::open();
    let other = Stream::new();
    let unordered = card.stream.upload(&[0_u32]);
    assert_eq!(launch(other, "", unordered), Ok(()));
    let through_table = "ld.global.u64 %d0, [%first]; ld.global.u32 %r0, [%d0];";
    assert_names(launch(other, through_table, other.upload(&[unordered])), "unordered streams");
}

#[test]
fn the_legacy_stream_is_ordered_with_blocking_streams_only() {
    let card = Card::open();
    let per_thread = Stream(2);
    assert_eq!(Stream(0).download(per_thread.upload(&[3_u32]), 1), Ok(vec![3_u32]));
    assert_names(Stream(0).download::<u32>(card.stream.upload(&[3_u32]), 1), "unordered streams");
}

/// A word of pinned memory, which is never freed.
struct Pinned(*mut u32);

impl Pinned {
    fn new(value: u32) -> Self {
        let pinned = Self(result_of(|pointer| cuMemHostAlloc(pointer, 4, 2)));
        // SAFETY: the word has just been allocated.
        unsafe { pinned.0.write(value) };
        pinned
    }

    fn get(&self) -> u32 {
        // SAFETY: the word is still allocated.
        unsafe { self.0.read_volatile() }
    }
}

#[test]
fn a_write_to_mapped_memory_arrives_at_the_first_wait_that_comes_after_it() {
    let card = Card::open();
    let word = Pinned::new(10);
    let address = result_of(|address| cuMemHostGetDevicePointer_v2(address, word.0, 0));
    for _ in 0..2 {
        launch(card.stream, "red.global.add.u32 [%first], 1;", address).unwrap();
    }
    Stream::new().wait().unwrap();
    assert_eq!(word.get(), 10);
    card.stream.download::<u32>(card.stream.allocate(4), 1).unwrap();
    assert_eq!(word.get(), 12);
    assert_eq!(count("waits"), 2);
}

#[test]
fn a_copy_to_pinned_memory_is_no_wait_and_arrives_late() {
    let card = Card::open();
    let word = Pinned::new(10);
    let buffer = card.stream.upload(&[11_u32]);
    // SAFETY: the pointer is to one word.
    checked(unsafe { cuMemcpyDtoHAsync_v2(word.0.cast(), buffer, 4, card.stream.0) }).unwrap();
    assert_eq!((word.get(), count("waits")), (10, 0));
    checked(cuCtxSynchronize()).unwrap();
    assert_eq!((word.get(), count("waits")), (11, 1));

    // SAFETY: the pointer is to one word.
    checked(unsafe { cuMemcpyHtoDAsync_v2(buffer, word.0.cast(), 4, card.stream.0) }).unwrap();
    assert_eq!([count("pageable_uploads"), count("pinned_uploads")], [1, 1]);
}
