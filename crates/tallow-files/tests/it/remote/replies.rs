use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::job::{Job, KEYS, contents};
use super::server::{Reply, Server};

const URL: &str = "s3://data/a";

fn page(name: impl std::fmt::Display, next: Option<usize>) -> Reply {
    let next = next.map(|next| format!("<NextContinuationToken>{next}</NextContinuationToken>"));
    let object = format!(
        "<Key>a/{name}</Key><Size>1</Size><LastModified>2021-01-01T00:00:00Z</LastModified>"
    );
    let next = next.unwrap_or_default();
    Reply::new(
        200,
        format!("<ListBucketResult><Contents>{object}</Contents>{next}</ListBucketResult>"),
    )
}

#[test]
fn a_throttled_page_of_a_listing_is_asked_for_again_alone() {
    let server = Server::start(|request| {
        let token = request.path.split_once("continuation-token=");
        let number = token.map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        match request.method.as_str() {
            "HEAD" => Reply::new(404, ""),
            _ if request.number % 3 == 0 => Reply::error(503, "SlowDown"),
            _ => page(number, (number < 4).then_some(number + 1)),
        }
    });
    assert_eq!(Job::new(&server).with(KEYS).run("list", URL), "5");
    assert_eq!(server.requests().len(), 1 + 5 + 2);
    assert!(server.requests()[1].path.contains("prefix=a%2F"));

    let endless = Server::start(|_| page(0, Some(1)));
    assert!(Job::new(&endless).with(KEYS).run("list", "s3://data").contains("again and again"));
}

#[test]
fn nothing_is_asked_until_retry_after_is_over() {
    for (task, is_web) in [("read", false), ("read", true), ("write", false)] {
        let first = OnceLock::new();
        let server = Server::start(move |request| {
            if first.get_or_init(Instant::now).elapsed() < Duration::from_secs(1) {
                return Reply::new(429, "").with("Retry-After", "1");
            }
            Reply::object(request, b"\0")
        });
        let url = if is_web { format!("{}/a", server.address) } else { URL.into() };
        assert_eq!(Job::new(&server).with(KEYS).run(task, &url), "1");
        assert_eq!(server.requests().len(), if task == "read" { 3 } else { 2 });
    }
    let for_ever =
        Server::start(|_| Reply::new(503, "").with("Retry-After", &u64::MAX.to_string()));
    let mut job = Job::new(&for_ever).with(KEYS).with([("TALLOW_REMOTE_PATIENCE", "1s")]);
    job.fails(URL, "TALLOW_REMOTE_PATIENCE");
}

#[test]
fn a_server_that_refuses_head_is_read() {
    for status in [403, 405, 501] {
        let server = Server::start(move |request| match request.path.as_str() {
            _ if request.method == "HEAD" => Reply::new(status, ""),
            "/a" | "/data/a" => Reply::object(request, &contents()),
            "/empty" => Reply::object(request, b""),
            "/without-ranges" => Reply::new(200, [0, 1, 2]),
            _ => Reply::new(404, ""),
        });
        let mut job = Job::new(&server).with(KEYS);
        job.reads(URL);
        job.reads(&format!("{}/a", server.address));
        assert_eq!(job.run("read", &format!("{}/empty", server.address)), "0");
        assert_eq!(job.run("read", &format!("{}/without-ranges", server.address)), "3");
        job.fails(&format!("{}/absent", server.address), "there is no such file");
    }
}

#[test]
fn a_wrong_region_gets_the_right_one_as_advice() {
    for status in [301, 400] {
        let moved =
            Server::start(move |_| Reply::new(status, "").with("x-amz-bucket-region", "eu-west-1"));
        let mut job = Job::new(&moved).with(KEYS);
        job.fails(URL, "not us-east-1; set AWS_REGION=eu-west-1");
        assert!(job.run("write", URL).contains("set AWS_REGION=eu-west-1"));
    }
    Job::new(&Server::start(|_| Reply::new(301, ""))).with(KEYS).fails(URL, "set AWS_REGION");
}

#[test]
fn a_public_hub_is_not_asked_again_for_each_range() {
    let storage = Server::start(|request| Reply::object(request, &contents()));
    let target = format!("{}/blob?signature=hush", storage.address);
    let hub = Server::start(move |_| Reply::new(302, "").with("Location", &target));
    Job::new(&hub).reads(&format!("{}/a", hub.address));
    assert!(hub.requests().len() <= 2, "the hub was asked {} times", hub.requests().len());
}

#[test]
fn a_redirect_s_target_is_reused_until_it_expires_and_only_the_hub_gets_the_token() {
    // Each signature is good for `GET` alone, and the first of those ends after a few requests.
    let storage = Server::start(|request| {
        let has_expired = request.path.ends_with("=hush1") && request.number > 4;
        match request.method == "HEAD" || has_expired {
            true => Reply::new(403, ""),
            false => Reply::object(request, &contents()),
        }
    });
    let target = storage.address.clone();
    let hub = Server::start(move |request| {
        let signed = format!("{target}/blob?signature=hush{}", request.number / 2);
        match request.path.as_str() {
            _ if request.header("authorization") != "Bearer hush" => Reply::new(401, ""),
            "/old-name" => Reply::new(307, "").with("Location", "/new-name"),
            _ => Reply::new(302, "").with("Location", &signed),
        }
    });
    let url = format!("{}/old-name", hub.address);
    let mut job = Job::new(&hub).with([("HF_TOKEN", "hush"), ("HF_ENDPOINT", &hub.address)]);
    job.reads(&url);
    // Twice each for `HEAD`, for the `GET` in its place, and for the renewal.
    assert_eq!(hub.requests().len(), 6);
    assert!(storage.requests().iter().all(|request| request.header("authorization").is_empty()));

    Job::new(&hub).with([("HF_TOKEN", "hush")]).fails(&url, "HF_TOKEN");
    assert!(hub.requests()[6..].iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn redirects_that_never_end_are_an_error() {
    let server = Server::start(|_| Reply::new(302, "").with("Location", "/a?hush"));
    Job::new(&server).fails(&format!("{}/a", server.address), "redirects more than 10 times");
}

#[test]
fn the_parts_of_a_killed_upload_are_aborted() {
    let server = Server::start(|request| match request.method.as_str() {
        "HEAD" => Reply::new(404, ""),
        "GET" if request.path.contains("list-type") => page(".tallow-upload-weights", None),
        "GET" => Reply::object(request, b"its-id"),
        _ => Reply::new(204, ""),
    });
    let mut job = Job::new(&server).with(KEYS).with([("AWS_DISABLE_BULK_DELETE", "true")]);
    assert_eq!(job.run("clean", URL), "1");
    let removals = server.requests().into_iter().filter(|request| request.method == "DELETE");
    let paths = Vec::from_iter(removals.map(|request| request.path));
    assert_eq!(paths, ["/data/a/weights?uploadId=its-id", "/data/a/.tallow-upload-weights"]);
}
