//! Sums over TCP. Every rank sends its numbers to rank 0, which adds them in rank order and sends
//! the sums back.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use candle_core::{DType, Tensor, WithDType};
use tallow_loader::Shard;

use super::Collective;
use super::meeting::Meeting;
use super::peer::Peer;
use crate::Error;

/// How many of a rank's numbers are read and added at a time, while they are in the cache.
const CHUNK_NUMBERS: usize = 1 << 16;

pub(super) struct Star {
    shard: Shard,
    local_rank: usize,
    /// The connections, by the rank at the far end.
    peers: BTreeMap<usize, TcpStream>,
}

impl Star {
    pub(super) fn join(meeting: &Meeting) -> Result<Self, Error> {
        let star =
            Self { shard: meeting.shard, local_rank: meeting.local_rank, peers: meeting.hold()? };
        star.wait_for_all()?;
        Ok(star)
    }

    fn wait_for_all(&self) -> candle_core::Result<()> {
        self.exchange(&mut [0f32])
    }

    fn sum_as<T: WithDType + Pod>(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        let mut numbers = values.to_vec1::<T>()?;
        self.exchange(&mut numbers)?;
        Tensor::from_vec(numbers, values.elem_count(), values.device())
    }

    /// Replaces the numbers by their sums. The answer begins with a byte, so that even an exchange
    /// of no numbers waits for all.
    fn exchange<T: WithDType + Pod>(&self, numbers: &mut [T]) -> candle_core::Result<()> {
        if self.shard.rank() == 0 {
            self.with_each_peer(|stream| add_from(stream, numbers))?;
            self.with_each_peer(|mut stream| {
                stream.write_all(&[1])?;
                stream.write_all(cast_slice(numbers))
            })
        } else {
            self.with_each_peer(|mut stream| {
                stream.write_all(header(numbers).as_flattened())?;
                stream.write_all(cast_slice(numbers))?;
                stream.read_exact(&mut [0])?;
                stream.read_exact(cast_slice_mut(numbers))
            })
        }
    }

    /// A failure hangs up on every peer, so that none is left waiting.
    fn with_each_peer(
        &self,
        mut talk: impl FnMut(Peer<'_>) -> io::Result<()>,
    ) -> candle_core::Result<()> {
        for (&rank, stream) in &self.peers {
            if let Err(cause) = talk(Peer { rank, stream }) {
                for stream in self.peers.values() {
                    let _ = stream.shutdown(Shutdown::Both);
                }
                let cause = match cause.kind() {
                    io::ErrorKind::UnexpectedEof => "it has ended or hung up".into(),
                    _ => cause.to_string(),
                };
                return Err(candle_core::Error::Msg(format!("rank {rank} is lost: {cause}")));
            }
        }
        Ok(())
    }
}

/// How many numbers follow, and the size of one. It is only compared, so a peer decides no allocation.
fn header<T>(numbers: &[T]) -> [[u8; 8]; 2] {
    [numbers.len(), size_of::<T>()].map(|count| (count as u64).to_le_bytes())
}

fn add_from<T: WithDType + Pod>(mut stream: Peer<'_>, sums: &mut [T]) -> io::Result<()> {
    let mut theirs = [[0; 8]; 2];
    stream.read_exact(theirs.as_flattened_mut())?;
    if theirs != header(sums) {
        return Err(io::Error::other(
            "it is out of step; every rank must make the same calls in the same order",
        ));
    }
    let mut buffer = vec![T::zero(); sums.len().min(CHUNK_NUMBERS)];
    for sums in sums.chunks_mut(CHUNK_NUMBERS) {
        let numbers = &mut buffer[..sums.len()];
        stream.read_exact(cast_slice_mut(numbers))?;
        sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += *number);
    }
    Ok(())
}

impl Collective for Star {
    fn shard(&self) -> Shard {
        self.shard
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
        if values.dtype() == DType::F64 {
            self.sum_as::<f64>(values)
        } else {
            self.sum_as::<f32>(values)
        }
    }

    fn finish(self: Box<Self>) {
        if let Err(error) = self.wait_for_all() {
            log::warn!("{error}");
        }
    }
}
