//! The one gRPC call of the TPU runtime's metrics service.

use std::error::Error;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use prost::Message;
use tokio::net::TcpStream;

use crate::Device;
use crate::probe::{Outcome, patch};

const METHOD: &str = "/tpu.monitoring.runtime.RuntimeMetricService/GetRuntimeMetric";
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 1 << 20;

type Write = fn(&mut Device, f64);

const METRICS: [(&str, Write); 3] = [
    ("tpu.runtime.hbm.memory.usage.bytes", |device, value| {
        device.memory_used_bytes = Some(value as u64)
    }),
    ("tpu.runtime.hbm.memory.total.bytes", |device, value| {
        device.memory_total_bytes = Some(value as u64)
    }),
    ("tpu.runtime.tensorcore.dutycycle.percent", |device, value| {
        device.utilization_percent = Some(value)
    }),
];

pub(super) fn reader(address: SocketAddr) -> Result<impl FnMut() -> Outcome + Send, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| cause.to_string())?;
    Ok(move || {
        match runtime.block_on(async { tokio::time::timeout(TIMEOUT, read(address)).await }) {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(cause)) => Err(format!("{address}: {cause}")),
            Err(_) => Err(format!("{address}: no answer in {TIMEOUT:?}")),
        }
    })
}

async fn read(address: SocketAddr) -> Result<Outcome, Box<dyn Error>> {
    let stream = match TcpStream::connect(address).await {
        // The service is there only while a job runs.
        Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => return Ok(patch(|_| {})),
        connected => connected?,
    };
    stream.set_nodelay(true)?;
    let (client, connection) = h2::client::handshake(stream).await?;
    let mut connection_task = tokio::task::JoinSet::new();
    connection_task.spawn(connection);
    let mut readings = Vec::new();
    let mut failure = None;
    for (name, write) in METRICS {
        match call(client.clone(), address, name).await {
            Ok(values) => readings.push((write, values)),
            Err(cause) => failure = Some(cause),
        }
    }
    if readings.is_empty()
        && let Some(cause) = failure
    {
        return Err(cause);
    }
    Ok(Ok(Some(Box::new(move |_, devices| {
        readings.iter().for_each(|(write, values)| assign(devices, values, *write));
    }))))
}

/// In a slice of several hosts the ids go on from host to host, so a full set is taken in order.
/// Where a chip is two devices, a metric may have one value for both.
fn assign(devices: &mut [Device], values: &[(i64, f64)], write: Write) {
    let devices_per_chip =
        devices.iter().take_while(|device| device.pci_address == devices[0].pci_address).count();
    let devices_per_value =
        [1, devices_per_chip].into_iter().find(|count| count * values.len() == devices.len());
    for (position, device) in devices.iter_mut().enumerate() {
        let value = match devices_per_value {
            Some(count) => values.get(position / count),
            None => values.iter().find(|&&(id, _)| id == position as i64),
        };
        if let Some(&(_, value)) = value {
            write(device, value);
        }
    }
}

/// Each device's id and value, by rising id.
async fn call(
    client: SendRequest<Bytes>,
    address: SocketAddr,
    name: &str,
) -> Result<Vec<(i64, f64)>, Box<dyn Error>> {
    let request = http::Request::post(format!("http://{address}{METHOD}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let (response, mut sending) = client.ready().await?.send_request(request.body(())?, false)?;
    let message = Request { metric_name: name.into() }.encode_to_vec();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    sending.send_data(framed.into(), true)?;

    let (head, mut body) = response.await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        bytes.extend(chunk);
        if bytes.len() > MAX_REPLY_BYTES {
            return Err(format!("the reply is longer than {MAX_REPLY_BYTES} bytes").into());
        }
    }
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    let trailer = |name| trailers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("none");
    let message = match bytes.split_first_chunk() {
        Some(([0, _, _, _, _], message)) if trailer("grpc-status") == "0" => message,
        _ => {
            let status = trailer("grpc-status");
            return Err(format!("gRPC status {status} ({})", trailer("grpc-message")).into());
        }
    };
    let value = |metric: Metric| {
        let gauge = metric.gauge?;
        let value = gauge.as_double.or(gauge.as_int.map(|value| value as f64));
        Some((metric.attribute?.value?.int_attr, value.filter(|value| value.is_finite())?))
    };
    let metrics = Response::decode(message)?.metric.unwrap_or_default().metrics;
    let mut values: Vec<_> = metrics.into_iter().filter_map(value).collect();
    values.sort_by_key(|&(id, _)| id);
    Ok(values)
}

#[derive(Message)]
struct Request {
    #[prost(string, tag = "1")]
    metric_name: String,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    metric: Option<Metrics>,
}

#[derive(Message)]
struct Metrics {
    #[prost(message, repeated, tag = "3")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(message, optional, tag = "1")]
    attribute: Option<Attribute>,
    #[prost(message, optional, tag = "3")]
    gauge: Option<Gauge>,
}

#[derive(Message)]
struct Attribute {
    #[prost(message, optional, tag = "2")]
    value: Option<AttributeValue>,
}

#[derive(Message)]
struct AttributeValue {
    #[prost(int64, tag = "3")]
    int_attr: i64,
}

#[derive(Message)]
struct Gauge {
    #[prost(double, optional, tag = "1")]
    as_double: Option<f64>,
    #[prost(int64, optional, tag = "2")]
    as_int: Option<i64>,
}
