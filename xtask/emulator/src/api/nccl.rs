//! NCCL's sum.
//!
//! As on a card, the call returns at once, and its stream stays busy until every rank has taken part
//! or the communicator is aborted. A peer that has gone shows in `ncclCommGetAsyncError`, and does
//! not end the sum.

use std::collections::HashMap;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, process};

use super::{Out, SUCCESS, call, explain, on_stream};
use crate::communicator::{Communicator, Number};
use crate::counts::{self, Count};
use crate::driver::{self, Handle, Memory, Stamp};
use crate::error::{Error, Result, Status, fail};
use crate::settings::SETTINGS;

/// 2.29.3
const VERSION: c_int = 22903;
const REMOTE_ERROR: c_int = 6;
const SUM: c_int = 0;

/// Its first 16 bytes name the socket at which the ranks meet.
#[repr(C)]
struct UniqueId([u8; 128]);

/// A communicator, with the thread that does its sums one after another.
struct Member {
    link: Arc<Link>,
    sums: Sender<Sum>,
    worker: JoinHandle<()>,
}

struct Link {
    communicator: Communicator,
    has_lost_peer: AtomicBool,
}

struct Sum {
    stamp: Stamp,
    values: Vec<u8>,
    number: Number,
    to: u64,
}

static MEMBERS: LazyLock<Mutex<HashMap<Handle, Member>>> = LazyLock::new(Mutex::default);

fn members() -> MutexGuard<'static, HashMap<Handle, Member>> {
    MEMBERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn no_communicator(handle: Handle) -> Error {
    Error::new(
        Status::InvalidValue,
        format!("{handle:#x} is not a communicator, or is one no more"),
    )
}

pub(super) fn code(status: Status) -> c_int {
    match status {
        // An error of the system.
        Status::NotFound => 2,
        Status::InvalidValue => 4,
        // An invalid usage.
        Status::NotSupported | Status::IllegalState => 5,
        // An error of CUDA's.
        _ => 1,
    }
}

/// After a sum that cannot be done, no more are, and they all stay unfinished until the end.
fn do_sums(link: &Link, sums: Receiver<Sum>) {
    let is_stalled = SETTINGS.stalled_rank == Some(link.communicator.rank);
    let mut unfinished = Vec::new();
    for (index, mut sum) in sums.iter().enumerate() {
        if !unfinished.is_empty() || (is_stalled && index > 0) {
            unfinished.push(sum.stamp);
        } else if link.communicator.sum(&mut sum.values, sum.number).is_ok() {
            deliver(&sum);
        } else {
            link.has_lost_peer.store(true, Ordering::Relaxed);
            unfinished.push(sum.stamp);
        }
    }
    for stamp in unfinished {
        driver::lock().end_sum(stamp);
    }
}

fn deliver(sum: &Sum) {
    let mut driver = driver::lock();
    // The program may have freed the result, which a card would do after the sum.
    if let Some((start, allocation)) = driver.allocations.near(sum.to)
        && let Memory::Device(memory) = &mut allocation.memory
        && !sum.values.is_empty()
    {
        let offset = (sum.to - start) as usize;
        memory.backing.bytes()[offset..][..sum.values.len()].copy_from_slice(&sum.values);
    }
    driver.end_sum(sum.stamp);
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetVersion(version: Out<c_int>) -> c_int {
    call("ncclGetVersion", code, || version.set(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(result: c_int) -> *const c_char {
    counts::add(Count::DriverCalls, 1);
    match result {
        SUCCESS => c"no error".as_ptr(),
        REMOTE_ERROR => c"remote process exited or there was a network error".as_ptr(),
        _ => explain(|status| code(status) == result),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(out: Out<UniqueId>) -> c_int {
    static IDS: AtomicUsize = AtomicUsize::new(0);
    call("ncclGetUniqueId", code, || {
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let count = IDS.fetch_add(1, Ordering::Relaxed) as u32;
        let mut id = [0; 128];
        id[..4].copy_from_slice(&process::id().to_le_bytes());
        id[4..8].copy_from_slice(&count.to_le_bytes());
        id[8..16].copy_from_slice(&(time.as_nanos() as u64).to_le_bytes());
        out.set(UniqueId(id))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRank(out: Out<Handle>, ranks: c_int, id: UniqueId, rank: c_int) -> c_int {
    call("ncclCommInitRank", code, || {
        driver::lock().current_device()?;
        if !(0..ranks).contains(&rank) {
            fail!(InvalidValue, "there is no rank {rank} among {ranks}");
        }
        let name: String = id.0[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        let socket = env::temp_dir().join(format!("tallow-nccl-{name}"));
        let communicator = match Communicator::meet(&socket, rank as usize, ranks as usize) {
            Ok(communicator) => communicator,
            Err(error) => fail!(NotFound, "the ranks cannot meet at {}: {error}", socket.display()),
        };
        let link = Arc::new(Link { communicator, has_lost_peer: AtomicBool::new(false) });
        let (sums, receiver) = mpsc::channel();
        let workers_link = Arc::clone(&link);
        let worker = thread::spawn(move || do_sums(&workers_link, receiver));
        let handle = driver::lock().new_handle();
        members().insert(handle, Member { link, sums, worker });
        out.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclAllReduce(
    from: u64,
    to: u64,
    count: usize,
    data_type: c_int,
    operation: c_int,
    communicator: Handle,
    stream: Handle,
) -> c_int {
    call("ncclAllReduce", code, || {
        let number = match (operation, data_type) {
            (SUM, 7) => Number::F32,
            (SUM, 8) => Number::F64,
            _ => fail!(NotSupported, "only sums of f32 and f64 are modelled"),
        };
        if count == 0 {
            return Ok(());
        }
        counts::add(Count::Launches, 1);
        on_stream("a sum over ranks", stream, |work| {
            let values = work.read(from, count * number.bytes())?.to_vec();
            work.write(to, count * number.bytes())?;
            let stamp = work.stamp();
            let members = members();
            let member = members.get(&communicator).ok_or_else(|| no_communicator(communicator))?;
            let sum = Sum { stamp, values, number, to };
            member.sums.send(sum).map_err(|_| no_communicator(communicator))?;
            work.driver.unfinished.push(stamp);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(communicator: Handle, result: Out<c_int>) -> c_int {
    call("ncclCommGetAsyncError", code, || {
        let members = members();
        let member = members.get(&communicator).ok_or_else(|| no_communicator(communicator))?;
        let has_lost_peer = member.link.has_lost_peer.load(Ordering::Relaxed);
        result.set(if has_lost_peer { REMOTE_ERROR } else { SUCCESS })
    })
}

/// It ends the sums that are under way, and leaves their results as they were.
#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(communicator: Handle) -> c_int {
    call("ncclCommAbort", code, || close(communicator, true))
}

/// It waits for the sums that are under way.
#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(communicator: Handle) -> c_int {
    call("ncclCommDestroy", code, || close(communicator, false))
}

fn close(handle: Handle, hangs_up: bool) -> Result<()> {
    let member = members().remove(&handle).ok_or_else(|| no_communicator(handle))?;
    if hangs_up {
        member.link.communicator.hang_up();
    }
    drop(member.sums);
    member.worker.join().map_err(|_| no_communicator(handle))
}

/// A sum never waits in its own call, so there is nothing for a group to put off.
#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> c_int {
    call("ncclGroupStart", code, || Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> c_int {
    call("ncclGroupEnd", code, || Ok(()))
}
