//! How ranks find each other without MPI: rank 0 listens at `MASTER_ADDR`, and the others call.
//!
//! Each side of a connection first sends a greeting of four little-endian `u64`: [`PROTOCOL`], a
//! hash of the job's ids, the number of ranks, and its own rank. Any other caller is hung up on.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::net::sockopt;
use tallow_loader::Shard;

use super::environment::{first_number, job_fingerprint, setting, variable};
use super::peer::TICK;
use crate::Error;
use crate::error::first_few;

/// Its last byte is the version.
const PROTOCOL: u64 = u64::from_le_bytes(*b"tallow\0\x01");
/// torchrun holds `MASTER_PORT`, and jobs that share a machine usually count up from it.
const PORT_OFFSET: u16 = 1000;
const DEFAULT_SECONDS: u32 = 300;
/// The time allowed for one attempt to connect, and for a caller's greeting.
const ATTEMPT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Meeting {
    pub(super) shard: Shard,
    pub(super) local_rank: usize,
    host: String,
    port: u16,
    job: u64,
    patience: Duration,
}

impl Meeting {
    /// `None` without `MASTER_ADDR`.
    pub(super) fn from_env(shard: Shard) -> Result<Option<Self>, Error> {
        let Some(master) = variable("MASTER_ADDR") else { return Ok(None) };
        let is_one_machine = first_number(&["LOCAL_WORLD_SIZE"]) == Some(shard.world_size());
        let host = if is_one_machine { "127.0.0.1" } else { master.trim_matches(['[', ']']) };
        let local_rank =
            first_number(&["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"]);
        let seconds = setting("TALLOW_JOIN_SECONDS")?.unwrap_or(DEFAULT_SECONDS);
        Ok(Some(Self {
            shard,
            local_rank: local_rank.unwrap_or(shard.rank()),
            host: host.into(),
            port: port()?,
            job: job_fingerprint(),
            patience: Duration::from_secs(seconds.into()),
        }))
    }

    /// Rank 0's connections to all others, or another's to rank 0, by the rank at the far end.
    pub(super) fn hold(&self) -> Result<BTreeMap<usize, TcpStream>, Error> {
        let peers = if self.shard.rank() == 0 { self.receive() } else { self.call() };
        let address = format!("{}:{}", self.host, self.port);
        peers.map_err(|problem| Error::Meeting { address, problem })
    }

    fn receive(&self) -> Result<BTreeMap<usize, TcpStream>, String> {
        let listener = self.listen().map_err(|cause| {
            format!("rank 0 cannot listen there ({cause}); set TALLOW_MASTER_PORT to a free port")
        })?;
        let start = Instant::now();
        let mut peers = BTreeMap::new();
        while peers.len() + 1 < self.shard.world_size() {
            if start.elapsed() > self.patience {
                return Err(self.who_is_missing(&peers));
            }
            let (mut stream, caller) = match listener.accept() {
                Ok(call) => call,
                Err(cause) if is_passing(&cause) => {
                    sleep(PAUSE);
                    continue;
                }
                Err(cause) => return Err(format!("rank 0 cannot take a call: {cause}")),
            };
            match self.greet(&mut stream, ATTEMPT) {
                Ok(rank) if rank == 0 || peers.contains_key(&rank) => {
                    return Err(format!("two processes say that they are rank {rank}"));
                }
                Ok(rank) => {
                    peers.insert(rank, stream);
                }
                Err(cause) => log::warn!("{caller} called while the ranks were meeting: {cause}"),
            }
        }
        Ok(peers)
    }

    /// Listens on loopback only for `localhost` or a literal loopback address. Any other name may
    /// resolve to loopback on this machine, and to a public address on the others.
    fn listen(&self) -> io::Result<TcpListener> {
        let interface: IpAddr = match self.host.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => address,
            _ if self.host == "localhost" => Ipv4Addr::LOCALHOST.into(),
            _ if self.addresses()?.iter().any(SocketAddr::is_ipv4) => Ipv4Addr::UNSPECIFIED.into(),
            _ => Ipv6Addr::UNSPECIFIED.into(),
        };
        let listener = TcpListener::bind((interface, self.port))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    fn who_is_missing(&self, peers: &BTreeMap<usize, TcpStream>) -> String {
        let missing = (1..self.shard.world_size()).filter(|rank| !peers.contains_key(rank));
        let missing: Vec<_> = missing.map(|rank| format!("rank {rank}")).collect();
        format!("{} did not come {}", first_few(&missing), self.in_time())
    }

    fn in_time(&self) -> String {
        format!("within {} s (TALLOW_JOIN_SECONDS)", self.patience.as_secs())
    }

    /// Rank 0 may not have started yet, nor its name be known.
    fn call(&self) -> Result<BTreeMap<usize, TcpStream>, String> {
        let start = Instant::now();
        loop {
            match self.call_once(self.patience.saturating_sub(start.elapsed()).max(PAUSE)) {
                Ok(stream) => return Ok([(0, stream)].into()),
                Err(cause) if start.elapsed() > self.patience => {
                    return Err(format!("rank 0 did not answer {}: {cause}", self.in_time()));
                }
                Err(_) => sleep(5 * PAUSE),
            }
        }
    }

    fn call_once(&self, patience: Duration) -> io::Result<TcpStream> {
        let mut connection = Err(io::Error::other("the host has no address"));
        for address in self.addresses()? {
            connection = TcpStream::connect_timeout(&address, ATTEMPT);
            if connection.is_ok() {
                break;
            }
        }
        let mut stream = connection?;
        match self.greet(&mut stream, patience)? {
            0 => Ok(stream),
            rank => Err(io::Error::other(format!("rank {rank} answered"))),
        }
    }

    fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        Ok((self.host.as_str(), self.port).to_socket_addrs()?.collect())
    }

    /// Gives the rank at the far end.
    fn greet(&self, stream: &mut TcpStream, patience: Duration) -> io::Result<usize> {
        let ranks = self.shard.world_size() as u64;
        let ours = [PROTOCOL, self.job, ranks, self.shard.rank() as u64];
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(patience))?;
        stream.write_all(ours.map(u64::to_le_bytes).as_flattened())?;
        let mut theirs = [[0; 8]; 4];
        stream.read_exact(theirs.as_flattened_mut())?;
        let [protocol, job, their_ranks, rank] = theirs.map(u64::from_le_bytes);
        if [protocol, job, their_ranks] != ours[..3] || rank >= ranks {
            return Err(io::Error::other(
                "the far end is not one of this job's ranks; give each job its own MASTER_PORT, or \
                 if the scheduler's ids differ within one job, give its ranks one TALLOW_JOB_ID",
            ));
        }
        keep_alive(stream)?;
        Ok(rank as usize)
    }
}

/// A rank may compute for any time between two exchanges, so only the kernel can tell a dead machine.
fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(TICK))?;
    stream.set_write_timeout(Some(TICK))?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(30))?;
    Ok(sockopt::set_tcp_keepintvl(stream, Duration::from_secs(10))?)
}

fn is_passing(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted)
}

fn port() -> Result<u16, Error> {
    if let Some(port) = setting("TALLOW_MASTER_PORT")? {
        return Ok(port);
    }
    let missing =
        || Error::argument("MASTER_PORT", "or TALLOW_MASTER_PORT must be set beside MASTER_ADDR");
    let port: u16 = setting("MASTER_PORT")?.ok_or_else(missing)?;
    Ok(port.checked_add(PORT_OFFSET).unwrap_or_else(|| port - PORT_OFFSET))
}
