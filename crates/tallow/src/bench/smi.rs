use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tallow_telemetry::Server;

use super::Figures;
use crate::smi::Source;

/// Time scrapes of an endpoint of our own, one after another on one connection
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench smi --scrapes 5000")]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// How many
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    scrapes: u32,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let server = Server::start(([127, 0, 0, 1], 0).into(), self.source.start()?)?;
        let mut stream = BufReader::new(TcpStream::connect(server.address())?);
        let start = Instant::now();
        let mut body = Vec::new();
        for _ in 0..self.scrapes {
            stream.get_mut().write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                ensure!(stream.read_line(&mut head)? > 0, "the endpoint closed the connection");
            }
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
            body.resize(length.context("the answer has no length")?.parse()?, 0);
            stream.read_exact(&mut body)?;
        }
        let rate = f64::from(self.scrapes) / start.elapsed().as_secs_f64();
        Ok(vec![("scrapes_per_s", rate.into()), ("bytes", body.len().into())])
    }
}
