//! One thread that serves every connection without ever waiting for one.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::http::{self, Answer, MAX_REQUEST_BYTES};
use crate::{Error, Sampler};

/// Past this, a new connection closes the one that has gone longest without a whole request.
const MAX_CONNECTIONS: usize = 128;
/// So few are accepted in a turn that a flood cannot push a new connection out before it is read.
const ACCEPTS_IN_A_TURN: usize = 8;
/// How long a request may take to arrive, and its answer to be read.
const PATIENCE: Duration = Duration::from_secs(10);

/// Answers `GET /metrics` from a sampler's latest readings, until it is dropped.
///
/// It speaks plain HTTP and asks for no password: keep it on loopback or a trusted network.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    /// Closing it wakes and ends the thread.
    running: Option<(UnixStream, JoinHandle<()>)>,
}

impl Server {
    /// Listens on `address`, where port 0 lets the system choose.
    pub fn start(address: SocketAddr, sampler: Sampler) -> Result<Self, Error> {
        let listen = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener, UnixStream::pair()?))
        };
        let (address, listener, (ours, stop)) =
            listen().map_err(|cause| Error::Listen { address, cause })?;
        let thread = thread::Builder::new().name("tallow-metrics".into());
        let thread = thread.spawn(move || serve(&listener, &stop, &sampler));
        Ok(Self {
            address,
            running: Some((ours, thread.map_err(|cause| Error::Thread { cause })?)),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            let _ = stop.shutdown(Shutdown::Both);
            let _ = thread.join();
        }
    }
}

fn serve(listener: &TcpListener, stop: &UnixStream, sampler: &Sampler) {
    let mut connections: Vec<Connection> = Vec::new();
    loop {
        let mut waits =
            vec![PollFd::new(stop, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        waits.extend(connections.iter().map(|open| PollFd::new(&open.stream, open.interest())));
        let second = Timespec { tv_sec: 1, tv_nsec: 0 };
        let timeout = if connections.is_empty() { None } else { Some(&second) };
        // An interrupted wait finds nothing ready, and is taken up again.
        let _ = poll(&mut waits, timeout);
        let ready: Vec<_> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();
        if ready[0] {
            return;
        }
        let mut is_ready = ready[2..].iter();
        connections.retain_mut(|open| {
            let turn = if is_ready.next() == Some(&true) { open.advance(sampler) } else { Ok(()) };
            let is_alive = turn.err().is_none_or(|error| {
                matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
            });
            is_alive && open.since.elapsed() < PATIENCE
        });
        if ready[1] {
            accept(listener, &mut connections);
        }
    }
}

fn accept(listener: &TcpListener, connections: &mut Vec<Connection>) {
    for _ in 0..ACCEPTS_IN_A_TURN {
        let accepted = listener.accept().and_then(|(stream, _)| Connection::new(stream));
        if accepted.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return;
        }
        // An error is most likely a want of file descriptors.
        if accepted.is_err() || connections.len() == MAX_CONNECTIONS {
            match (0..connections.len()).min_by_key(|&place| connections[place].since) {
                Some(oldest) => drop(connections.swap_remove(oldest)),
                None => thread::sleep(Duration::from_millis(10)),
            }
        }
        connections.extend(accepted);
    }
}

struct Connection {
    stream: TcpStream,
    /// When it opened, or last had an answer made.
    since: Instant,
    received: Vec<u8>,
    state: State,
}

enum State {
    Reading,
    /// More was received than the last request, which may be another.
    Pipelined,
    Writing {
        answer: Answer,
        sent: usize,
    },
    /// Closing with bytes unread would reset the connection, and take the answer with it.
    Draining,
}

impl Connection {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, since: Instant::now(), received: Vec::new(), state: State::Reading })
    }

    fn interest(&self) -> PollFlags {
        match self.state {
            State::Reading | State::Draining => PollFlags::IN,
            State::Pipelined | State::Writing { .. } => PollFlags::OUT,
        }
    }

    /// At most one read, one answer and one write, so that no connection holds up another.
    fn advance(&mut self, sampler: &Sampler) -> io::Result<()> {
        if self.interest() == PollFlags::IN {
            let mut bytes = [0; MAX_REQUEST_BYTES];
            match self.stream.read(&mut bytes[self.received.len()..])? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                _ if matches!(self.state, State::Draining) => return Ok(()),
                count => self.received.extend(&bytes[self.received.len()..][..count]),
            }
        }
        if !matches!(self.state, State::Writing { .. }) {
            self.state = State::Reading;
            if let Some(answer) =
                http::answer(&self.received, || sampler.snapshot().to_prometheus())
            {
                self.received.drain(..answer.next_request_at.unwrap_or(self.received.len()));
                self.state = State::Writing { answer, sent: 0 };
                self.since = Instant::now();
            }
        }
        if let State::Writing { answer, sent } = &mut self.state {
            *sent += self.stream.write(&answer.bytes[*sent..])?;
            if *sent == answer.bytes.len() {
                self.state = match answer.next_request_at {
                    Some(_) if self.received.is_empty() => State::Reading,
                    Some(_) => State::Pipelined,
                    None => self.stream.shutdown(Shutdown::Write).map(|()| State::Draining)?,
                };
            }
        }
        Ok(())
    }
}
