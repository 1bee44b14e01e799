use std::net::TcpListener;

use serde_json::json;

use crate::{Tree, devices, eventually, problem, settled};

/// A length-delimited field, written out by hand from the service's field numbers.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn reply(values: &[(u8, Vec<u8>)]) -> Vec<u8> {
    let metric = |(id, gauge): &(u8, Vec<u8>)| {
        field(3, &[field(1, &field(2, &[3 << 3, *id])), field(3, gauge)].concat())
    };
    let message = field(1, &values.iter().flat_map(metric).collect::<Vec<_>>());
    [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat()
}

/// Knows the used memory of four devices and the duty cycle of two chips, but no total.
async fn answer(stream: tokio::net::TcpStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, mut respond)) = connection.accept().await.transpose()? {
        tokio::spawn(async move {
            assert_eq!(
                request.uri().path(),
                "/tpu.monitoring.runtime.RuntimeMetricService/GetRuntimeMetric"
            );
            let asked = request.into_body().data().await.unwrap().unwrap();
            let int = |value| vec![2 << 3, value];
            let double = |value: f64| [&[1 << 3 | 1], &value.to_le_bytes()[..]].concat();
            let body = match &asked[7..] {
                b"tpu.runtime.hbm.memory.usage.bytes" => {
                    reply(&[(5, int(11)), (4, int(10)), (6, int(0)), (7, int(13))])
                }
                b"tpu.runtime.tensorcore.dutycycle.percent" => {
                    reply(&[(2, double(12.5)), (3, double(99.0))])
                }
                _ => {
                    return drop(respond.send_response(
                        http::Response::builder().header("grpc-status", "5").body(()).unwrap(),
                        true,
                    ));
                }
            };
            let mut sending = respond.send_response(http::Response::new(()), false).unwrap();
            sending.send_data(bytes::Bytes::from(body), false).unwrap();
            sending
                .send_trailers(http::HeaderMap::from_iter([(
                    "grpc-status".parse().unwrap(),
                    0.into(),
                )]))
                .unwrap();
        });
    }
    Ok(())
}

#[test]
fn chips_come_from_the_bus_and_readings_from_the_service() {
    let tree = Tree::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut config =
        tree.write("sys/bus/pci/devices/0000:00:01.0", "vendor=0x1ae0|device=0x0042").config();
    config.tpu_address = listener.local_addr().unwrap();
    assert!(settled(config.clone()).snapshot().backends.is_empty());
    let no_caller = listener.accept().expect_err("with no chip, nothing is called");
    assert_eq!(no_caller.kind(), std::io::ErrorKind::WouldBlock);

    for address in ["04.0", "04.1", "05.0"] {
        tree.write(
            &format!("sys/bus/pci/devices/0000:00:{address}"),
            "vendor=0x1ae0|device=0x0027|subsystem_device=0x004f",
        );
    }
    let sampler = settled(config);
    assert!(problem(&sampler.snapshot()).contains("no answer in 2s"));

    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(answer(stream));
                }
            },
        )
    });
    let device = |slot, used, busy| json!({"type": "tpu", "name": "TPU v3", "pci_address": format!("0000:00:0{slot}.0"), "memory_used_bytes": used, "utilization_percent": busy});
    let expected =
        json!([device(4, 10, 12.5), device(4, 11, 12.5), device(5, 0, 99.0), device(5, 13, 99.0)]);
    eventually(&sampler, |snapshot| devices(snapshot) == expected && problem(snapshot).is_empty());
}
