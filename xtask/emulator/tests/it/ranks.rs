//! NCCL. The ranks are threads here, which meet at a socket just as processes do.

use std::thread;

use crate::card::*;
use crate::settings::is_run_with;
use crate::signatures::*;

const F32: i32 = 7;
const F64: i32 = 8;
const NOT_READY: i32 = 600;
const REMOTE_ERROR: i32 = 6;

#[derive(Clone, Copy)]
struct Rank {
    communicator: usize,
    stream: Stream,
}

impl Rank {
    fn start_sum(self, values: &[f32]) -> u64 {
        let buffer = self.stream.upload(values);
        let code =
            ncclAllReduce(buffer, buffer, values.len(), F32, 0, self.communicator, self.stream.0);
        assert_eq!(code, 0);
        buffer
    }
}

fn meet<const RANKS: usize>() -> [Rank; RANKS] {
    let mut id = UniqueId([0; 128]);
    assert_eq!(ncclGetUniqueId(&mut id), 0);
    let join = move |rank: usize| {
        share_context();
        let communicator = result_of(|out| ncclCommInitRank(out, RANKS as i32, id, rank as i32));
        Rank { communicator, stream: Stream::new() }
    };
    let threads: [_; RANKS] = std::array::from_fn(|rank| thread::spawn(move || join(rank)));
    threads.map(|thread| thread.join().unwrap())
}

#[test]
fn one_rank_gets_its_own_values() {
    let _card = Card::open();
    let [Rank { communicator, stream }] = meet();
    let total = stream.allocate(8);
    assert_eq!(
        ncclAllReduce(stream.upload(&[0.1_f64]), total, 1, F64, 0, communicator, stream.0),
        0
    );
    assert_eq!(stream.download::<f64>(total, 1).unwrap(), [0.1]);
    assert_eq!(ncclCommDestroy(communicator), 0);
}

#[test]
fn a_stream_is_busy_until_every_rank_has_come() {
    let _card = Card::open();
    let ranks: [Rank; 3] = meet();
    let first = ranks[0].start_sum(&[1.0, 2.0]);
    let second = ranks[1].start_sum(&[10.0, 20.0]);
    let event = result_of(|event| cuEventCreate(event, 0));
    checked(cuEventRecord(event, ranks[0].stream.0)).unwrap();
    assert_eq!([cuEventQuery(event), cuStreamQuery(ranks[1].stream.0)], [NOT_READY; 2]);

    let third = ranks[2].start_sum(&[100.0, 200.0]);
    for (rank, total) in ranks.iter().zip([first, second, third]) {
        assert_eq!(rank.stream.download::<f32>(total, 2).unwrap(), [111.0, 222.0]);
        assert_eq!(ncclCommDestroy(rank.communicator), 0);
    }
    assert_eq!(cuEventQuery(event), 0);
}

#[test]
fn only_an_abort_ends_a_sum_whose_peer_has_gone() {
    let _card = Card::open();
    let [waiting, gone] = meet();
    waiting.start_sum(&[1.0]);
    let waiter = thread::spawn(move || {
        share_context();
        waiting.stream.wait()
    });
    assert_eq!(ncclCommAbort(gone.communicator), 0);
    while result_of(|result| ncclCommGetAsyncError(waiting.communicator, result)) != REMOTE_ERROR {
        thread::yield_now();
    }
    assert_eq!(cuStreamQuery(waiting.stream.0), NOT_READY);
    assert!(!waiter.is_finished());
    assert_eq!(ncclCommAbort(waiting.communicator), 0);
    assert_eq!(waiter.join().unwrap(), Ok(()));
}

#[test]
fn a_stalled_rank_takes_part_in_its_first_sum_alone() {
    if !is_run_with(&[("TALLOW_EMULATOR_NCCL_STALL", "1")]) {
        return;
    }
    let _card = Card::open();
    let ranks: [Rank; 2] = meet();
    let totals = ranks.map(|rank| rank.start_sum(&[1.0]));
    assert_eq!(ranks[0].stream.download::<f32>(totals[0], 1).unwrap(), [2.0]);

    let totals = ranks.map(|rank| rank.start_sum(&[1.0]));
    thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(ranks.map(|rank| cuStreamQuery(rank.stream.0)), [NOT_READY; 2]);
    assert_eq!(ranks.map(|rank| ncclCommAbort(rank.communicator)), [0; 2]);
    assert_eq!(ranks[0].stream.download::<f32>(totals[0], 1).unwrap(), [1.0]);
}
