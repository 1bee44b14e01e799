//! What the endpoint answers.

use httparse::{Request, Status};

/// Prometheus sends about 400 bytes. A browser's cookies may add a few thousand.
pub(crate) const MAX_REQUEST_BYTES: usize = 16 << 10;

const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) struct Answer {
    pub(crate) bytes: Vec<u8>,
    /// The length of the request, if the connection can carry another after it.
    pub(crate) next_request_at: Option<usize>,
}

/// `None` until `received` holds a whole request, or can no longer become one.
pub(crate) fn answer(received: &[u8], metrics: impl FnOnce() -> String) -> Option<Answer> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = Request::new(&mut headers);
    let length = match request.parse(received) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if received.len() < MAX_REQUEST_BYTES => return None,
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Some(reply("431 Request Header Fields Too Large", "", true, None));
        }
        Err(_) => return Some(reply("400 Bad Request", "", true, None)),
    };
    // A body is never read, so nothing after it can be.
    let ends = request.headers.iter().any(|header| {
        let name = header.name.to_ascii_lowercase();
        let value = header.value.to_ascii_lowercase();
        match name.as_str() {
            "connection" => value.windows(5).any(|word| word == b"close"),
            "content-length" => value != b"0",
            name => name == "transfer-encoding",
        }
    });
    let next = (request.version == Some(1) && !ends).then_some(length);
    let method = request.method?;
    let (status, body) = match method {
        // On any path, as zml-smi answers.
        "GET" | "HEAD" => ("200 OK", metrics()),
        _ => ("405 Method Not Allowed\r\nAllow: GET, HEAD", String::new()),
    };
    Some(reply(status, &body, method != "HEAD", next))
}

fn reply(status: &str, body: &str, with_body: bool, next_request_at: Option<usize>) -> Answer {
    let close = if next_request_at.is_some() { "" } else { "Connection: close\r\n" };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {TEXT}\r\nContent-Length: {}\r\n{close}\r\n",
        body.len()
    );
    Answer { bytes: (head + if with_body { body } else { "" }).into(), next_request_at }
}
