//! A small HTTP server on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    headers: HashMap<String, String>,
    /// How many came before it.
    pub number: usize,
}

impl Request {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn is_signed_by(&self, key_id: &str) -> bool {
        self.header("authorization").contains(&format!("Credential={key_id}/"))
    }
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn error(status: u16, code: &str) -> Self {
        Self::new(status, format!("<Error><Code>{code}</Code></Error>"))
    }

    /// The part of an object that is asked for.
    pub fn object(request: &Request, bytes: &[u8]) -> Self {
        let range = request.header("range").strip_prefix("bytes=");
        let reply = match range.and_then(|range| range.split_once('-')) {
            None => Self::new(200, bytes),
            Some(_) if bytes.is_empty() => Self::new(416, ""),
            Some((first, last)) => {
                let part = &bytes[first.parse().unwrap()..=last.parse().unwrap()];
                let range = format!("bytes {first}-{last}/{}", bytes.len());
                Self::new(206, part).with("Content-Range", &range)
            }
        };
        reply.with("ETag", "\"1\"").with("Last-Modified", "Fri, 01 Jan 2021 00:00:00 GMT")
    }
}

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let number = seen.lock().unwrap().len();
                let Some(request) = receive(&stream, number) else { continue };
                seen.lock().unwrap().push(request.clone());
                let Reply { status, headers, body } = answer(&request);
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
                );
                let _ = stream.write_all(head.as_bytes());
                if request.method != "HEAD" {
                    let _ = stream.write_all(&body);
                }
            }
        });
        Self { address, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn receive(stream: &TcpStream, number: usize) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let mut words = first.split(' ');
    let mut headers = HashMap::new();
    for line in lines {
        let (name, value) = line.split_once(": ")?;
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let request =
        Request { method: words.next()?.into(), path: words.next()?.into(), headers, number };
    let length = request.header("content-length").parse().unwrap_or(0);
    reader.read_exact(&mut vec![0; length]).ok()?;
    Some(request)
}
