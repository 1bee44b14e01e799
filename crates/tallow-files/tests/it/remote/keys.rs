use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::job::{Job, KEYS, contents};
use super::server::{Reply, Request, Server};

const URL: &str = "s3://data/a";
const PROFILE: [(&str, &str); 1] = [("AWS_PROFILE", "lab")];

fn open_to(is_allowed: impl Fn(&Request) -> bool + Send + 'static) -> Server {
    Server::start(move |request| match is_allowed(request) {
        true => Reply::object(request, &contents()),
        false => Reply::error(403, "AccessDenied"),
    })
}

/// A shell script that prints the key `old` the first time, and `new` after that.
fn issuing(expiration: &str) -> String {
    format!(
        r#"if [ -e "$HOME/issued" ]; then key=new; else key=old; : > "$HOME/issued"; fi
        echo '{{"Version":1,"AccessKeyId":"'$key'","SecretAccessKey":"hush","Expiration":"{expiration}"}}'"#
    )
}

/// A stand-in for the metadata service. It knows of no role in its first few replies.
fn role_after(failures: usize) -> Server {
    let keys = r#"{"AccessKeyId":"role","SecretAccessKey":"hush","Token":"hush","Expiration":"2999-01-01T00:00:00Z"}"#;
    Server::start(move |request| match request.path.ends_with("/name") {
        _ if request.number < failures => Reply::new(503, ""),
        true => Reply::new(200, keys),
        false => Reply::new(200, "name"),
    })
}

#[test]
fn a_profile_gives_its_keys_and_region_in_place_of_the_machine_s_role() {
    let role = role_after(0);
    let server = open_to(|request| {
        request.is_signed_by("lab") && request.header("authorization").contains("/eu-west-1/")
    });
    for (name, section) in [("lab", "profile lab"), ("default", "default")] {
        let mut job = Job::new(&server).with([("AWS_METADATA_ENDPOINT", role.address.as_str())]);
        job.write(".aws/config", &format!("[{section}]\nregion = eu-west-1\ns3 =\n  a = b\n"));
        let keys = "aws_access_key_id = lab\naws_secret_access_key = hush";
        job.write(".aws/credentials", &format!("# mine\n[{name}]\n{keys}\n"));
        if name != "default" {
            job = job.with(PROFILE);
        }
        job.reads(URL);
        assert_eq!(job.run("write", URL), "1");
    }
    assert!(role.requests().is_empty());
}

#[test]
fn a_profile_that_gives_no_keys_is_an_error_at_once() {
    let server = open_to(|_| true);
    let mut job = Job::new(&server).with(PROFILE);
    job.fails(URL, "AWS_PROFILE is \"lab\", and neither");
    for (config, error) in [
        ("[profile lab]\n[hush", ".aws/config, line 2"),
        ("[profile lab]\nsso_session = a", "`aws configure export-credentials` cannot be run"),
        ("[profile lab]\ncredential_process = echo hush", "printed no keys"),
        ("[profile lab]\ncredential_process = exit 3", "credential_process failed"),
        ("[profile lab]\naws_access_key_id = hush", "no aws_secret_access_key"),
        ("[profile lab]\naws_access_key_id = a\x01\naws_secret_access_key = hush", "not ASCII"),
    ] {
        job.write(".aws/config", config);
        job.fails(URL, error);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn keys_of_aws_s_command_are_refreshed_when_their_time_is_up() {
    let server = open_to(|request| {
        if request.number == 2 {
            std::thread::sleep(Duration::from_millis(1100));
        }
        true
    });
    let mut job = Job::new(&server).with(PROFILE);
    job.write(".aws/config", "[profile lab]\nsso_session = a");
    let check =
        r#"[ "$*" = "configure export-credentials --format process --profile=lab" ] || exit 2"#;
    job.write("aws", &format!("#!/bin/sh\n{check}\n{}", issuing("2001-01-01T00:00:00+00:00")));
    fs::set_permissions(job.path("aws"), Permissions::from_mode(0o755)).unwrap();
    job.reads(URL);
    assert!(server.requests()[3..].iter().all(|request| request.is_signed_by("new")));
}

#[test]
fn keys_that_are_refused_midway_are_fetched_again_or_get_advice() {
    let expiring = || {
        Server::start(|request| match request.number < 3 || request.is_signed_by("new") {
            true => Reply::object(request, &contents()),
            false => Reply::error(400, "ExpiredToken"),
        })
    };
    let mut job = Job::new(&expiring()).with(PROFILE);
    job.write(".aws/config", "[profile lab]\ncredential_process = . \"$HOME/issue\"");
    job.write("issue", &issuing("2999-01-01T00:00:00Z"));
    job.reads(URL);
    Job::new(&expiring()).with(KEYS).fails(URL, "name a profile in AWS_PROFILE");
}

#[test]
fn with_no_keys_a_public_bucket_is_read_unsigned() {
    let public = open_to(|request| request.header("authorization").is_empty());
    Job::new(&public).reads(URL);
    Job::new(&open_to(|_| false)).fails(URL, "no keys were found");
    assert!(Job::new(&public).run("write", URL).contains("no keys were found"));

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", silent.local_addr().unwrap());
    Job::new(&public).with([("AWS_METADATA_ENDPOINT", address.as_str())]).reads(URL);
}

#[test]
fn the_machine_s_role_is_used_even_if_its_first_lookup_fails() {
    let server = open_to(|request| request.is_signed_by("role"));
    for failures in [0, 1] {
        let role = role_after(failures);
        Job::new(&server).with([("AWS_METADATA_ENDPOINT", role.address.as_str())]).reads(URL);
    }
}
