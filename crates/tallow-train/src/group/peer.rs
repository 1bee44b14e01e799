//! A connection to another rank, which names that rank when it keeps this one waiting.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::sigterm::HAS_HAD_SIGTERM;

/// The connections' timeout. Waits are counted in these, so time spent suspended does not count.
pub(super) const TICK: Duration = Duration::from_secs(1);
/// How long rank 0 waits before it warns, and after SIGTERM before it gives up.
const PATIENCE_SECONDS: u64 = 10;
/// Rank 0 saves and logs, so the other ranks wait longer before they warn of it. They never give up,
/// since their failure would make the launcher kill rank 0 during its last save.
const PATIENCE_WITH_FIRST_SECONDS: u64 = 60;

pub(super) struct Peer<'a> {
    pub(super) rank: usize,
    pub(super) stream: &'a TcpStream,
}

impl Peer<'_> {
    fn patiently(
        &self,
        mut call: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let rank = self.rank;
        let mut next_warning =
            if rank == 0 { PATIENCE_WITH_FIRST_SECONDS } else { PATIENCE_SECONDS };
        let mut seconds = 0;
        let mut seconds_since_sigterm = 0;
        loop {
            match call(self.stream) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => seconds += 1,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                outcome => return outcome,
            }
            if seconds == next_warning {
                let other = if rank == 0 { "waiting for another" } else { "slow" };
                log::warn!(
                    "rank {rank} has not answered for {seconds} s; it is stopped, stuck or {other}"
                );
                next_warning *= 2;
            }
            if rank != 0 && HAS_HAD_SIGTERM.load(Ordering::SeqCst) {
                seconds_since_sigterm += 1;
            }
            if seconds_since_sigterm == PATIENCE_SECONDS {
                let cause = format!("it has not answered for {seconds} s, and SIGTERM has come");
                return Err(io::Error::other(cause));
            }
        }
    }
}

impl Read for Peer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|mut stream| stream.read(buffer))
    }
}

impl Write for Peer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
