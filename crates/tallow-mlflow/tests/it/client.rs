use std::sync::Arc;

use tallow_mlflow::{Client, Error, Point};

use crate::server::{Fault, Server, quick};

#[test]
fn logs_past_the_limits_of_one_request_and_reads_every_page() {
    let server = Server::start();
    let client = server.client();
    let experiment = client.ensure_experiment("a b&c").unwrap();
    assert_eq!(client.ensure_experiment("a b&c").unwrap(), experiment);
    let runs: Vec<_> =
        (0..5).map(|_| client.create_run(&experiment.id, "run", 1, &[]).unwrap()).collect();
    assert_eq!(client.search_runs(&experiment.id, "").unwrap(), runs);

    let point = |key: &str, step, value| Point { key: key.into(), step, value, timestamp_ms: 5 };
    let odd = [0.1, f64::NEG_INFINITY, f64::INFINITY, f64::NAN, 0.0];
    let odd: Vec<_> = (0..).zip(odd).map(|(step, value)| point("odd", step, value)).collect();
    let points: Vec<_> = (0..2100).map(|step| point("x", step, 1.0)).chain(odd.clone()).collect();
    let names = (0..250).map(|n| n.to_string()).collect::<Vec<_>>();
    let long = "\u{1}".repeat(6000);
    let params: Vec<_> = names
        .iter()
        .map(|name| (name.as_str(), if name.len() < 3 { long.as_str() } else { "" }))
        .collect();
    client.log_batch("0", &points, &params, &[("tag", "value")]).unwrap();
    assert_eq!(format!("{:?}", client.history("0", "odd").unwrap()), format!("{odd:?}"));
    assert_eq!(client.history("0", "none").unwrap(), []);
    assert_eq!(client.run("0").unwrap().params.len(), 250);
    assert_eq!(server.state().runs[0].metrics.len(), 2105);
}

#[test]
fn repeats_passing_failures_but_not_lasting_ones_or_a_creation() {
    let server = Server::start();
    let client = server.impatient_client();
    let requests_until = |faults: &[Fault], call: &dyn Fn() -> bool| {
        let before = server.state().requests.len();
        server.state().faults = faults.iter().cloned().map(Some).collect();
        (call(), server.state().requests.len() - before)
    };
    let ask = || client.experiment("x").is_ok();
    assert_eq!(
        requests_until(
            &[Fault::status(500), Fault::status(429), Fault::DropReply, Fault::Hang],
            &ask
        ),
        (true, 5)
    );
    assert_eq!(requests_until(&vec![Fault::status(503); 9], &ask), (false, 5));
    assert_eq!(requests_until(&[Fault::status(401)], &ask), (false, 1));
    assert_eq!(
        requests_until(&[Fault::DropReply], &|| client.create_run("0", "", 0, &[]).is_ok()),
        (false, 1)
    );
}

#[test]
fn credentials_reach_the_server_and_nothing_else() {
    let server = Server::start();
    let other = Server::start();
    let mut with_token = quick();
    with_token.token = Some("s3cr@t\n".into());
    with_token.workspace = Some("team".into());
    let in_uri = format!("http://me:s3cr%40t@127.0.0.1:{}/prefix/", server.port);
    for (uri, config, sent) in [
        (in_uri, quick(), ["GET /prefix/api/2.0/mlflow/", "authorization: Basic bWU6czNjckB0"]),
        (server.uri(), with_token, ["x-mlflow-workspace: team", "authorization: Bearer s3cr@t"]),
    ] {
        let client = Client::with_config(&uri, config.clone()).unwrap();
        for fault in [
            Fault::Answer(403, String::new(), format!("bad {} or s3cr@t", sent[1])),
            Fault::Answer(307, format!("Location: {}/api/2.0/x\r\n", other.uri()), String::new()),
        ] {
            server.state().always = Some(fault);
            let error = client.experiment("x").unwrap_err();
            let shown = format!("{error} {error:?} {client:?} {config:?}");
            assert!(!shown.contains("s3cr") && !shown.contains("bWU6"), "{shown}");
        }
        assert!(sent.iter().all(|part| server.state().requests.last().unwrap().contains(part)));
    }
    assert!(other.state().requests.is_empty());
    for (uri, part) in [
        ("postgresql://me:s3cret@db", "is no server"),
        ("file:///tmp", "is no server"),
        ("http://me:s3cret/x@h", "escaped"),
    ] {
        let message = Client::new(uri).unwrap_err().to_string();
        assert!(message.contains(part) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn a_login_page_or_an_oversized_reply_is_not_success() {
    let server = Server::start();
    let mut config = quick();
    config.max_reply_bytes = 100;
    let client = Client::with_config(&server.uri(), config).unwrap();
    for (reply, part) in
        [("<html>log in".into(), "HTML page"), (" ".repeat(200) + "{}", "max_reply_bytes")]
    {
        server.state().always = Some(Fault::Answer(200, String::new(), reply));
        let error = client.log_batch("0", &[], &[("a", "b")], &[]).unwrap_err();
        assert!(
            matches!(error, Error::BadReply { .. }) && error.to_string().contains(part),
            "{error}"
        );
    }
}

#[test]
#[allow(deprecated, reason = "the client uses ring too")]
fn trusts_a_private_ca_only_when_told_to() {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate =
        rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::ring::default_provider(),
    ));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let server = Server::with_tls(Some(Arc::new(tls.unwrap())));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ca.pem()).unwrap();

    let ask = |config| {
        Client::with_config(&server.uri().replace("http", "https"), config).unwrap().experiment("x")
    };
    assert!(ask(quick()).unwrap_err().to_string().contains("certificate"));
    let mut trusting = quick();
    let mut insecure = quick();
    trusting.server_cert_path = Some(file.path().into());
    insecure.insecure_tls = true;
    assert_eq!([ask(trusting).unwrap(), ask(insecure).unwrap()], [None, None]);
}
