//! Sums over processes on this machine. The ranks meet at a Unix socket of rank 0's, which adds
//! their parts in the order of ranks and hands the total back.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

const CONNECT_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub(crate) enum Number {
    F32,
    F64,
}

impl Number {
    pub fn bytes(self) -> usize {
        match self {
            Number::F32 => 4,
            Number::F64 => 8,
        }
    }

    fn add(self, total: &mut [u8], part: &[u8]) {
        match self {
            Number::F32 => {
                for (total, &part) in total.as_chunks_mut().0.iter_mut().zip(part.as_chunks().0) {
                    *total = (f32::from_le_bytes(*total) + f32::from_le_bytes(part)).to_le_bytes();
                }
            }
            Number::F64 => {
                for (total, &part) in total.as_chunks_mut().0.iter_mut().zip(part.as_chunks().0) {
                    *total = (f64::from_le_bytes(*total) + f64::from_le_bytes(part)).to_le_bytes();
                }
            }
        }
    }
}

pub(crate) struct Communicator {
    pub rank: usize,
    /// Rank 0 has one for each other rank, in order. The others have one, to rank 0.
    peers: Vec<UnixStream>,
}

impl Communicator {
    /// As NCCL does, it waits for as long as the other ranks take to come.
    pub fn meet(socket: &Path, rank: usize, ranks: usize) -> io::Result<Self> {
        let peers = match (rank, ranks) {
            (_, 1) => Vec::new(),
            (0, _) => accept(socket, ranks - 1)?,
            _ => vec![connect(socket, rank)?],
        };
        Ok(Self { rank, peers })
    }

    /// Replaces this rank's part with the total.
    pub fn sum(&self, values: &mut [u8], number: Number) -> io::Result<()> {
        if self.rank > 0 {
            let mut root = &self.peers[0];
            write_number(root, values.len())?;
            root.write_all(values)?;
            return root.read_exact(values);
        }
        let mut part = vec![0; values.len()];
        for mut peer in &self.peers {
            if read_number(peer)? != values.len() {
                return Err(io::Error::other("the ranks' sums are of different sizes"));
            }
            peer.read_exact(&mut part)?;
            number.add(values, &part);
        }
        self.peers.iter().try_for_each(|mut peer| peer.write_all(values))
    }

    /// Ends a sum that another thread is in.
    pub fn hang_up(&self) {
        for peer in &self.peers {
            // It fails only if the peer has gone already.
            let _ = peer.shutdown(Shutdown::Both);
        }
    }
}

fn accept(socket: &Path, count: usize) -> io::Result<Vec<UnixStream>> {
    let listener = UnixListener::bind(socket)?;
    let mut peers = Vec::new();
    while peers.len() < count {
        let (peer, _) = listener.accept()?;
        peers.push((read_number(&peer)?, peer));
    }
    fs::remove_file(socket)?;
    peers.sort_by_key(|&(rank, _)| rank);
    for (_, peer) in &peers {
        write_number(peer, count)?;
    }
    Ok(peers.into_iter().map(|(_, peer)| peer).collect())
}

fn connect(socket: &Path, rank: usize) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(socket) {
            Ok(root) => {
                write_number(&root, rank)?;
                // Rank 0 answers once all have come.
                read_number(&root)?;
                return Ok(root);
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                thread::sleep(CONNECT_INTERVAL);
            }
            Err(error) => return Err(error),
        }
    }
}

fn write_number(mut peer: &UnixStream, number: usize) -> io::Result<()> {
    peer.write_all(&number.to_le_bytes())
}

fn read_number(mut peer: &UnixStream) -> io::Result<usize> {
    let mut bytes = [0; size_of::<usize>()];
    peer.read_exact(&mut bytes)?;
    Ok(usize::from_le_bytes(bytes))
}
